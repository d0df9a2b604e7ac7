package fleet

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/fleet"
	"github.com/lustre-agent/lustre-agent/agent/kube/report"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/cluster"
)

func TestTheAutoscalersStartupTaintGoesToo(t *testing.T) {
	const ours, foreign = "startup-taint.cluster-autoscaler.kubernetes.io/lustre-agent", "startup-taint.cluster-autoscaler.kubernetes.io/cni"
	node := newNode("autoscaled")
	node.Spec.Taints = []corev1.Taint{
		{Key: foreign, Effect: corev1.TaintEffectNoSchedule}, {Key: ours, Effect: corev1.TaintEffectNoSchedule}, startupTaint,
	}
	agent := startAgent(t, create(t, node).Name, stateOf(snapshot.ServerUnreachable))
	awaitReason(t, node, snapshot.ServerUnreachable)
	if !hasTaint(node, ours) {
		t.Fatalf("taints %v; want %s kept until the node is ready", node.Spec.Taints, ours)
	}

	agent.publish(stateOf(snapshot.Mounted))
	await(t, node, "want only the foreign taint", func(n *corev1.Node) bool {
		return hasTaint(n, foreign) && !hasTaint(n, ours) && !hasTaint(n, v1.TaintNotReady)
	})
}

// awaitOverview waits until the fleet command's screen has the text, or has it no more.
func awaitOverview(t *testing.T, text string, want bool) {
	t.Helper()
	cluster.Eventually(t, func() error {
		var out bytes.Buffer
		err := runFleet(t.Context(), &out)
		return expect(out.Len() > 0 && strings.Contains(out.String(), text) == want, "want %q shown=%t: %v\n%s", text, want, err, &out)
	})
}

func TestSchedulingByLabelOnAKarpenterNodeIsWarnedOf(t *testing.T) {
	fs := create(t, newFileSystem("scratch"))
	nodes, _ := startFleet(t, "karpenter", stateOf(snapshot.Mounted))
	startController(t, 100*time.Millisecond, time.Hour)
	awaitStatus(t, fs, snapshot.Mounted, 1)
	if len(fs.Status.Conditions) != 2 {
		t.Fatalf("conditions %v; want only Ready and Updated", fs.Status.Conditions)
	}

	patch(t, nodes[0], `{"metadata":{"labels":{"karpenter.sh/nodepool":"gpu"}}}`)
	await(t, fs, "want a warning", func(fs *v1.LustreFileSystem) bool {
		return meta.IsStatusConditionFalse(fs.Status.Conditions, "Autoscalable")
	})
	if !meta.IsStatusConditionTrue(fs.Status.Conditions, v1.ConditionReady) {
		t.Errorf("conditions %v; want it still Ready", fs.Status.Conditions)
	}
	awaitOverview(t, "next: set spec.scheduling to None", true)

	patch(t, fs, `{"spec":{"scheduling":"None"}}`)
	await(t, fs, "want the warning gone", func(fs *v1.LustreFileSystem) bool { return len(fs.Status.Conditions) == 2 })
	awaitOverview(t, "Karpenter", false)
}

func simulatedAgent(t *testing.T, node, kubeconfig, listen string) *exec.Cmd {
	t.Helper()
	return exec.Command(build(t, "lustre-agent"), "run", "--simulate-dir", t.TempDir(),
		"--kubeconfig", kubeconfig, "--node-name", node, "--listen", listen)
}

func TestAProxyDoesNotComeBetweenAPodAndTheAPIServer(t *testing.T) {
	proxy := httptest.NewServer(http.NotFoundHandler())
	defer proxy.Close()
	server, err := url.Parse(control.URL)
	check(t, err)
	// Go sends nothing for a loopback address to a proxy. It does for this one, which Linux takes for loopback.
	const serviceHost = "0.0.0.0"
	env := append(os.Environ(), "HTTPS_PROXY="+proxy.URL, "NO_PROXY=", "no_proxy=",
		"KUBERNETES_SERVICE_HOST="+serviceHost, "KUBERNETES_SERVICE_PORT="+server.Port())
	config := rest.CopyConfig(control.Config)
	config.Host = "https://" + net.JoinHostPort(serviceHost, server.Port())
	config.ServerName = "kubernetes.default.svc"
	kubeconfig := cluster.WriteKubeconfig(t, config)
	node, fs := create(t, newNode("proxied")), create(t, newFileSystem("scratch"))

	t.Run("the agent", func(t *testing.T) {
		agent := simulatedAgent(t, node.Name, kubeconfig, "")
		agent.Env = env
		startProgram(t, agent)
		awaitReason(t, node, snapshot.Mounted)
	})
	t.Run("the controller", func(t *testing.T) {
		controller := exec.Command(build(t, "lustre-agent-controller"), "--kubeconfig", kubeconfig,
			"--namespace", namespace, "--leader-elect=false", "--health-listen=", "--metrics-listen=")
		controller.Env = env
		startProgram(t, controller)
		await(t, fs, "want a finalizer", func(fs *v1.LustreFileSystem) bool { return len(fs.Finalizers) > 0 })
	})
}

func TestATakenPortIsNamed(t *testing.T) {
	// Many programs answer /healthz.
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer other.Close()
	address := other.Listener.Addr().(*net.TCPAddr)
	node := create(t, newNode("crowded"))
	create(t, newFileSystem("scratch"))
	startProgram(t, simulatedAgent(t, node.Name, cluster.WriteKubeconfig(t, agentConfig), address.String()))

	awaitReason(t, node, snapshot.Mounted)
	warning := fmt.Sprintf("port %d is taken on crowded", address.Port)
	awaitOverview(t, warning, true)
	awaitOverview(t, "agent.port", true)
	if err := runFleet(t.Context(), new(bytes.Buffer), "doctor", node.Name); err == nil || !strings.Contains(err.Error(), "agent.port") {
		t.Errorf("fleet doctor: %v; want it to name agent.port", err)
	}

	other.Close()
	awaitOverview(t, warning, false)
}

func TestAnAgentWhosePortIsTakenIsNotCalledGone(t *testing.T) {
	const unready = `{"status":{"phase":"Running","containerStatuses":[{"name":"agent","state":%s}]}}`
	const running = `{"running":{}}`
	up := stateOf(snapshot.Mounted)
	nodes, agents := startFleet(t, "port", up, up, up, up)
	working, crashed, lost, silent := nodes[0], nodes[1], nodes[2], nodes[3]
	var pods []*corev1.Pod
	for i, node := range nodes {
		agents[i].stop()
		pods = append(pods, create(t, newAgentPod(node.Name)))
		patchStatus(t, pods[i], fmt.Sprintf(unready, running))
		if node != silent {
			var said report.Patch
			said.Metadata.Annotations = map[string]*string{
				report.Annotation: new(strings.Replace(node.Annotations[report.Annotation], "{", `{"takenPort":9988,`, 1)),
			}
			patch(t, node, string(said.Encode()))
		}
	}
	startController(t, 100*time.Millisecond, 500*time.Millisecond)
	awaitReason(t, silent, fleet.AgentGone)

	patchStatus(t, pods[1], fmt.Sprintf(unready, `{"waiting":{"reason":"CrashLoopBackOff"}}`))
	awaitReason(t, crashed, fleet.AgentGone)
	_, err := control.Kubectl("patch", "node", lost.Name, "--subresource=status",
		`--patch={"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}`)
	check(t, err)
	awaitReason(t, lost, fleet.AgentGone)

	await(t, working, "read it", func(*corev1.Node) bool { return true })
	if working.Labels[v1.LabelReady] != "true" {
		t.Errorf("labels %v; want the node left ready", working.Labels)
	}
}
