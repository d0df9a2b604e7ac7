package fleet

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/config"
	"github.com/lustre-agent/lustre-agent/agent/fleet/cli"
	"github.com/lustre-agent/lustre-agent/agent/kube/report"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/cluster"
)

var startupTaint = corev1.Taint{Key: v1.TaintNotReady, Effect: corev1.TaintEffectNoSchedule}

// quiet is how long a test watches for a write that must not come.
const quiet = 300 * time.Millisecond

func hasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

func awaitReason(t testing.TB, node *corev1.Node, reason snapshot.Reason) {
	t.Helper()
	await(t, node, "want the reason "+string(reason), func(n *corev1.Node) bool {
		return report.Condition(n, v1.ConditionMountsReady).Reason == string(reason)
	})
}

func expectWrites(t *testing.T, agent *scriptedAgent, want int64) {
	t.Helper()
	cluster.Eventually(t, func() error { return expect(agent.writes.Load() >= want, "fewer than %d writes", want) })
	time.Sleep(quiet)
	if got := agent.writes.Load(); got != want {
		t.Fatalf("the agent made %d writes; want %d", got, want)
	}
}

func expect(passed bool, format string, args ...any) error {
	if passed {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func awaitConfig(t *testing.T, agent *scriptedAgent, what string, passes func(config.Set) bool) {
	t.Helper()
	cluster.Eventually(t, func() error {
		sets := agent.received()
		return expect(len(sets) > 0 && passes(sets[len(sets)-1]), "%s: %+v", what, sets)
	})
}

func TestTemplateLabelsTurnAndTheTaintWaitsForReadiness(t *testing.T) {
	node := newNode("template")
	maps.Copy(node.Labels, map[string]string{
		v1.LabelReady: "true", v1.FileSystemLabel("scratch"): "ready", v1.FileSystemLabel("gone"): "ready", "lustre-agent.io/enabled": "yes",
	})
	node.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}, startupTaint}
	agent := startAgent(t, create(t, node).Name, stateOf(snapshot.ServerUnreachable))

	awaitReason(t, node, snapshot.ServerUnreachable)
	want := map[string]string{
		"pool": "gpu", "lustre-agent.io/enabled": "yes",
		v1.LabelReady: "false", v1.FileSystemLabel("scratch"): "not-ready", v1.LabelClientVersion: "2.15.8",
	}
	expectWrites(t, agent, 1)
	if !maps.Equal(node.Labels, want) || !hasTaint(node, v1.TaintNotReady) {
		t.Fatalf("labels %v and taints %v; want %v and the start-up taint", node.Labels, node.Spec.Taints, want)
	}

	agent.publish(stateOf(snapshot.Mounted))
	await(t, node, "want no start-up taint", func(n *corev1.Node) bool { return !hasTaint(n, v1.TaintNotReady) })
	if node.Labels[v1.LabelReady] != "true" || !hasTaint(node, "gpu") || report.Condition(node, corev1.NodeReady).Status != corev1.ConditionTrue {
		t.Errorf("want our label true, and the taint and condition of others kept: %+v", node)
	}
	for _, kind := range report.Conditions {
		if c := report.Condition(node, kind); c.Status != corev1.ConditionTrue || c.LastTransitionTime.IsZero() {
			t.Errorf("condition %s = %+v; want True, with a time", kind, c)
		}
	}
	expectWrites(t, agent, 3)

	patch(t, node, `{"metadata":{"labels":{"lustre-agent.io/ready":"no"},"annotations":{"lustre-agent.io/report":"{"}},
		"spec":{"taints":[{"key":"lustre-agent.io/not-ready","effect":"NoSchedule"}]}}`)
	await(t, node, "want foreign writes corrected", func(n *corev1.Node) bool {
		_, err := report.Read(n)
		return err == nil && n.Labels[v1.LabelReady] == "true" && len(n.Spec.Taints) == 0
	})
}

func TestAnOutageCostsTwoWritesAndNoEvent(t *testing.T) {
	node := create(t, newNode("outage"))
	var events []snapshot.Event
	with := func(reason snapshot.Reason, happened ...snapshot.Reason) *snapshot.Node {
		for _, what := range happened {
			events = append(events, snapshot.Event{Seq: uint64(len(events) + 1), Time: time.Now(), Reason: what, FileSystem: "scratch", Message: "scratch"})
		}
		state := stateOf(reason)
		state.Events = slices.Clone(events)
		return state
	}
	agent := startAgent(t, node.Name, with(snapshot.Mounted, snapshot.Mounted))
	expectWrites(t, agent, 1)
	cluster.Eventually(t, func() error { return expect(len(eventsAbout(t, node.Name)) == 1, "want the event of the mount") })

	agent.publish(with(snapshot.Unresponsive, snapshot.Unresponsive))
	awaitReason(t, node, snapshot.Unresponsive)
	for _, stage := range []snapshot.Reason{snapshot.ServerUnreachable, snapshot.Recovering} {
		agent.publish(with(stage, stage))
		expectWrites(t, agent, 2)
	}
	agent.publish(with(snapshot.Mounted, snapshot.Evicted, snapshot.Unmounted))
	expectWrites(t, agent, 3)
	cluster.Eventually(t, func() error {
		var reasons []string
		for _, event := range eventsAbout(t, node.Name) {
			reasons = append(reasons, event.Reason)
		}
		return expect(slices.Equal(reasons, []string{"Mounted", "Unmounted"}), "events %v; want only the node's own", reasons)
	})
}

func TestARestartWritesNothing(t *testing.T) {
	node := create(t, newNode("restart"))
	first := startAgent(t, node.Name, stateOf(snapshot.Mounted))
	awaitReason(t, node, snapshot.Mounted)
	first.stop()

	second := startAgent(t, node.Name, nil)
	awaitConfig(t, second, "want the Node's labels", func(set config.Set) bool { return set.NodeLabels["pool"] == "gpu" })
	checking := stateOf(snapshot.Mounting)
	checking.Settled = false
	for _, state := range []*snapshot.Node{checking, stateOf(snapshot.Mounted)} {
		second.publish(state)
		expectWrites(t, second, 0)
	}
}

func TestAnObserverLeavesTheTaint(t *testing.T) {
	node := newNode("observer")
	node.Spec.Taints = []corev1.Taint{startupTaint}
	state := stateOf(snapshot.Mounted)
	state.ObserveOnly = true
	expectWrites(t, startAgent(t, create(t, node).Name, state), 1)
	await(t, node, "want the label and the taint", func(n *corev1.Node) bool {
		return n.Labels[v1.LabelReady] == "true" && hasTaint(n, v1.TaintNotReady)
	})
}

func TestANodeThatRegistersLateOrAgainIsLabelled(t *testing.T) {
	agent := startAgent(t, "late", stateOf(snapshot.Mounted))
	expectWrites(t, agent, 0)
	if sets := agent.received(); len(sets) > 0 {
		t.Fatalf("got %+v before the Node's labels were known", sets)
	}
	for range 2 {
		node := create(t, newNode("late"))
		awaitReason(t, node, snapshot.Mounted)
		check(t, admin.Delete(t.Context(), node))
	}
}

func TestAnnotationsGoBothWays(t *testing.T) {
	agent := startAgent(t, create(t, newNode("annotated")).Name, nil)
	seen := make(chan string, 10)
	agent.link.OnAnnotations(func(annotations map[string]string) { seen <- annotations["lustre-agent.io/work"] })
	<-seen
	for _, value := range []*string{new("asked"), nil} {
		check(t, agent.link.Annotate(t.Context(), map[string]*string{"lustre-agent.io/work": value}))
		if got := <-seen; (got == "asked") != (value != nil) {
			t.Errorf("the listener saw %q after a write of %v", got, value)
		}
	}
}

func TestResourcesReachTheAgent(t *testing.T) {
	node := create(t, newNode("resources"))
	fs := newFileSystem("scratch")
	fs.Finalizers = []string{"lustre-agent.io/volumes", "lustre-agent.io/nodes"}
	create(t, fs)
	clientConfig := &v1.LustreClientConfig{}
	clientConfig.Name = "all"
	create(t, clientConfig)
	agent := startAgent(t, node.Name, nil)
	awaitConfig(t, agent, "want a set", func(config.Set) bool { return true })
	if set := agent.received()[0]; len(set.FileSystems) != 1 || len(set.ClientConfigs) != 1 || set.NodeLabels["pool"] != "gpu" {
		t.Fatalf("the first set is not whole: %+v", set)
	}

	patchStatus(t, fs, `{"status":{"nodesWanted":7,"nodesReady":3}}`)
	check(t, admin.Delete(t.Context(), fs))
	time.Sleep(quiet)
	patchStatus(t, fs, `{"status":{"fsx":{"mountName":"abc"}}}`)
	awaitConfig(t, agent, "want status.fsx of a deleted resource that is in use", func(set config.Set) bool {
		return len(set.FileSystems) == 1 && set.FileSystems[0].Status.FSx != nil
	})
	if sets := agent.received(); len(sets) != 2 {
		t.Errorf("got %d sets; want 2, since neither the counts nor the deletion concern the node", len(sets))
	}

	patch(t, node, `{"spec":{"unschedulable":true}}`)
	patch(t, fs, `{"metadata":{"finalizers":["lustre-agent.io/nodes"]}}`)
	awaitConfig(t, agent, "want a cordon and no file system", func(set config.Set) bool { return set.Cordoned && len(set.FileSystems) == 0 })
}

func TestAMissingCRDAndADeadServerAreNoNews(t *testing.T) {
	node := newNode("no-news")
	node.Labels[v1.FileSystemLabel("scratch")] = v1.FileSystemReady
	create(t, node)
	create(t, newFileSystem("scratch"))
	_, err := control.Kubectl("delete", "crd", v1.ClientConfigResource+"."+v1.Group)
	check(t, err)
	waiting := stateOf(snapshot.WaitingForConfig)
	waiting.FileSystems = nil
	agent := startAgent(t, node.Name, waiting)
	await(t, node, "want the cause, and the key kept", func(n *corev1.Node) bool {
		return strings.Contains(report.Condition(n, v1.ConditionMountsReady).Message, "install the CRDs") &&
			n.Labels[v1.FileSystemLabel("scratch")] == v1.FileSystemNotReady
	})
	if sets := agent.received(); len(sets) > 0 {
		t.Fatalf("got %+v while a CRD was missing", sets)
	}
	check(t, control.InstallCRDs())
	awaitConfig(t, agent, "want scratch", func(set config.Set) bool { return len(set.FileSystems) == 1 })

	control.StopAPIServer()
	agent.publish(stateOf(snapshot.Mounted))
	cluster.Eventually(t, func() error { return expect(agent.failures.Load() > 0, "want a failed write") })
	if err := runFleet(t.Context(), io.Discard); err == nil || errors.As(err, new(cli.UsageError)) || !strings.Contains(err.Error(), "list the nodes") {
		t.Errorf("fleet = %v; want a failure that is no fault of usage", err)
	}
	check(t, control.StartAPIServer())
	awaitReason(t, node, snapshot.Mounted)
	create(t, newFileSystem("home"))
	awaitConfig(t, agent, "want both", func(set config.Set) bool { return len(set.FileSystems) == 2 })
	for _, set := range agent.received() {
		if len(set.FileSystems) == 0 {
			t.Errorf("got a set without file systems: %+v", set)
		}
	}
}
