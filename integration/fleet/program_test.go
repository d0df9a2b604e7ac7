package fleet

import (
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/fleet"
	"github.com/lustre-agent/lustre-agent/agent/kube/report"
	"github.com/lustre-agent/lustre-agent/agent/sim"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/cluster"
	"github.com/lustre-agent/lustre-agent/integration/lab"
)

func build(t testing.TB, name string) string {
	t.Helper()
	program, err := lab.Build("agent/cmd/" + name)
	check(t, err)
	return program
}

// startProgram runs cmd until the test ends or kill is called. Its log is shown if the test fails.
func startProgram(t testing.TB, cmd *exec.Cmd) (kill func()) {
	t.Helper()
	var log sharedBuffer
	cmd.Stderr = &log
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	}
	check(t, cmd.Start())
	kill = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	t.Cleanup(func() {
		if kill(); t.Failed() {
			t.Log(log.text)
		}
	})
	return kill
}

func TestTheProgramOnASimulatedNode(t *testing.T) {
	dir := t.TempDir()
	world, err := sim.Open(filepath.Join(dir, "node"))
	check(t, err)
	kubeconfig := cluster.WriteKubeconfig(t, agentConfig)
	start := func() (kill func()) {
		return startProgram(t, exec.Command(build(t, "lustre-agent"), "run", "--simulate-dir", filepath.Join(dir, "node"),
			"--kubeconfig", kubeconfig, "--node-name", "simulated", "--listen", "127.0.0.1:0"))
	}
	label := v1.FileSystemLabel("scratch")
	node := newNode("simulated")
	node.Labels[v1.LabelReady], node.Labels[label], node.Spec.Taints = "true", v1.FileSystemReady, []corev1.Taint{startupTaint}
	create(t, node)
	fs := newFileSystem("scratch")
	fs.Finalizers = []string{fleet.Finalizer}
	create(t, fs)

	check(t, world.Change(func(s *sim.State) { s.Outages["10.0.0.1"] = sim.Blackhole }))
	kill := start()
	awaitReason(t, node, snapshot.ServerUnreachable)
	if node.Labels[v1.LabelReady] != "false" || node.Labels[label] != v1.FileSystemNotReady || !hasTaint(node, v1.TaintNotReady) {
		t.Fatalf("want the template's labels turned, and the taint kept: %v, %v", node.Labels, node.Spec.Taints)
	}
	check(t, world.Change(func(s *sim.State) { clear(s.Outages) }))
	await(t, node, "want it ready and untainted", func(n *corev1.Node) bool {
		return n.Labels[label] == v1.FileSystemReady && !hasTaint(n, v1.TaintNotReady)
	})

	kill()
	since := report.Condition(node, v1.ConditionMountsReady).LastTransitionTime
	watcher, err := admin.Watch(t.Context(), &corev1.NodeList{}, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: node.ResourceVersion}})
	check(t, err)
	defer watcher.Stop()
	// Only a new agent that has settled puts this back.
	patch(t, node, `{"metadata":{"labels":{"lustre-agent.io/client-version":null}}}`)
	start()
	await(t, node, "want the version back", func(n *corev1.Node) bool { return n.Labels[v1.LabelClientVersion] == sim.Version })
	for event := range watcher.ResultChan() {
		seen := event.Object.(*corev1.Node)
		if seen.Labels[label] != v1.FileSystemReady || seen.Labels[v1.LabelReady] != "true" {
			t.Fatalf("the labels flapped in the restart: %v", seen.Labels)
		}
		if seen.ResourceVersion == node.ResourceVersion {
			break
		}
	}
	if now := report.Condition(node, v1.ConditionMountsReady).LastTransitionTime; !now.Equal(&since) {
		t.Errorf("the restart moved the time of transition from %s to %s", since, now)
	}

	check(t, admin.Delete(t.Context(), fs))
	await(t, node, "want the key gone", func(n *corev1.Node) bool { return n.Labels[label] == "" })
	check(t, world.Change(func(s *sim.State) {
		if len(s.Mounts) > 0 {
			t.Errorf("the label went before the mounts %v", s.Mounts)
		}
	}))
}
