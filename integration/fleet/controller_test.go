package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/controller"
	fleetpart "github.com/lustre-agent/lustre-agent/agent/controller/fleet"
	"github.com/lustre-agent/lustre-agent/agent/fleet"
	"github.com/lustre-agent/lustre-agent/agent/kube/report"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/cluster"
)

func startController(t testing.TB, statusInterval, agentGrace time.Duration) (stop func()) {
	t.Helper()
	mgr, err := controller.NewManager(control.Config, controller.Options{Namespace: namespace})
	check(t, err)
	check(t, fleetpart.Setup(t.Context(), mgr, fleetpart.Options{Namespace: namespace, StatusInterval: statusInterval, AgentGrace: agentGrace}))
	return background(t, func(ctx context.Context) {
		if err := mgr.Start(ctx); err != nil {
			t.Error(err)
		}
	})
}

func newAgentPod(node string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "agent-" + node, Labels: fleet.AgentPodLabels()},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{
			Name: "agent", Image: "lustre-agent", Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 9988}},
		}}},
	}
}

const podIsReady = `{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`

// startFleet starts one agent for each state, on the nodes prefix-0, prefix-1 and so on.
func startFleet(t *testing.T, prefix string, states ...*snapshot.Node) (nodes []*corev1.Node, agents []*scriptedAgent) {
	t.Helper()
	for i, state := range states {
		node := create(t, newNode(fmt.Sprint(prefix, "-", i)))
		nodes, agents = append(nodes, node), append(agents, startAgent(t, node.Name, state))
		awaitReason(t, node, state.Mounts.Reason)
	}
	return nodes, agents
}

func awaitStatus(t testing.TB, fs *v1.LustreFileSystem, reason snapshot.Reason, ready int) metav1.Condition {
	t.Helper()
	await(t, fs, fmt.Sprintf("want %s with %d ready", reason, ready), func(fs *v1.LustreFileSystem) bool {
		c := meta.FindStatusCondition(fs.Status.Conditions, v1.ConditionReady)
		return c != nil && c.Reason == string(reason) && int(fs.Status.NodesReady) == ready
	})
	return *meta.FindStatusCondition(fs.Status.Conditions, v1.ConditionReady)
}

func awaitGone(t *testing.T, object client.Object) {
	t.Helper()
	cluster.Eventually(t, func() error {
		err := admin.Get(t.Context(), client.ObjectKeyFromObject(object), object)
		return expect(apierrors.IsNotFound(err), "want it gone: %v, %+v", err, object)
	})
}

func TestTheStatusFollowsAnOutageWithOneEvent(t *testing.T) {
	fs := create(t, newFileSystem("scratch"))
	patchStatus(t, fs, `{"status":{"fsx":{"mountName":"abc"},"conditions":[
		{"type":"FSxAvailable","status":"True","reason":"Available","message":"","lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`)
	create(t, newNode("no-agent"))
	up, down := stateOf(snapshot.Mounted), stateOf(snapshot.ServerUnreachable)
	_, agents := startFleet(t, "status", up, up, up)
	stop := startController(t, 100*time.Millisecond, time.Hour)
	awaitStatus(t, fs, snapshot.Mounted, 3)
	_, err := control.Kubectl("wait", "--for=condition=Ready", "lustrefilesystem/scratch")
	check(t, err)

	agents[1].publish(down)
	if c := awaitStatus(t, fs, snapshot.ServerUnreachable, 2); !strings.Contains(c.Message, "status-1") || c.Status != metav1.ConditionFalse {
		t.Errorf("condition %+v; want False, naming the sick node", c)
	}
	agents[0].publish(down)
	awaitStatus(t, fs, fleet.Outage, 1)
	events := func() []corev1.Event {
		return slices.DeleteFunc(eventsAbout(t, fs.Name), func(e corev1.Event) bool { return e.InvolvedObject.UID != fs.UID })
	}
	cluster.Eventually(t, func() error { return expect(len(events()) > 0, "want an event") })
	stop()
	startController(t, 100*time.Millisecond, time.Hour)
	agents[2].publish(down)
	awaitStatus(t, fs, fleet.Outage, 0)
	if want := []v1.ReasonCount{{Reason: "ServerUnreachable", Nodes: 3}}; !slices.Equal(fs.Status.Reasons, want) {
		t.Errorf("reasons %v; want %v", fs.Status.Reasons, want)
	}

	for _, agent := range agents {
		agent.publish(up)
	}
	awaitStatus(t, fs, snapshot.Mounted, 3)
	if s := fs.Status; s.NodesWanted != 3 || len(s.Reasons) > 0 || s.FSx == nil || !meta.IsStatusConditionTrue(s.Conditions, "FSxAvailable") {
		t.Errorf("status %+v; want 3 nodes, no reasons, and what FSx wrote", s)
	}
	if got := events(); len(got) != 1 || got[0].Reason != "Outage" {
		t.Errorf("events %+v; want one Outage", got)
	}
}

func TestOneNodeCannotSwellOrBlockTheStatus(t *testing.T) {
	fs := create(t, newFileSystem("scratch"))
	startController(t, 100*time.Millisecond, time.Hour)
	nodes, agents := startFleet(t, "forger", stateOf(snapshot.Mounted))
	for _, reason := range []snapshot.Reason{snapshot.Reason(strings.Repeat("A", 20_000)), "two words", "", "Outage"} {
		awaitStatus(t, fs, snapshot.Mounted, 1)
		forged := stateOf(snapshot.ServerUnreachable)
		forged.FileSystems[0].Reason = reason
		agents[0].publish(forged)
		awaitReason(t, nodes[0], snapshot.ServerUnreachable)
		awaitStatus(t, fs, fleet.NotReported, 0)
		agents[0].publish(stateOf(snapshot.Mounted))
	}
}

func TestTheStatusWaitsOutItsInterval(t *testing.T) {
	const interval = 2 * time.Second
	fs := create(t, newFileSystem("scratch"))
	_, agents := startFleet(t, "paced", stateOf(snapshot.Mounted))
	start := time.Now()
	startController(t, interval, time.Hour)
	awaitStatus(t, fs, snapshot.Mounted, 1)
	agents[0].publish(stateOf(snapshot.OptionRejected))
	awaitStatus(t, fs, snapshot.OptionRejected, 0)
	if took := time.Since(start); took < interval {
		t.Errorf("two writes within %s; want them %s apart", took, interval)
	}
}

func TestAGoneAgentOrARebootWithdrawsTheLabels(t *testing.T) {
	up := stateOf(snapshot.Mounted)
	nodes, agents := startFleet(t, "silent", up, up, up, up)
	gone, rebooted, healthy, underSystemd := nodes[0], nodes[1], nodes[2], nodes[3]
	var pods []*corev1.Pod
	for i, agent := range agents {
		agent.stop()
		if nodes[i] != underSystemd {
			pods = append(pods, create(t, newAgentPod(nodes[i].Name)))
			patchStatus(t, pods[i], podIsReady)
		}
	}
	var outsidePod report.Patch
	outsidePod.Metadata.Annotations = map[string]*string{report.Annotation: new(report.Summarize(up).Encode())}
	patch(t, underSystemd, string(outsidePod.Encode()))
	fs := create(t, newFileSystem("scratch"))
	startController(t, 100*time.Millisecond, 500*time.Millisecond)
	awaitStatus(t, fs, snapshot.Mounted, 4)

	patchStatus(t, rebooted, `{"status":{"nodeInfo":{"bootID":"boot-2"}}}`)
	check(t, admin.Delete(t.Context(), pods[0], client.GracePeriodSeconds(0)))
	for node, reason := range map[*corev1.Node]snapshot.Reason{gone: fleet.AgentGone, rebooted: fleet.NodeRebooted} {
		awaitReason(t, node, reason)
		if node.Labels[v1.LabelReady] != "false" || node.Labels[v1.FileSystemLabel("scratch")] != "not-ready" ||
			report.Condition(node, v1.ConditionModulesReady).Status != corev1.ConditionUnknown {
			t.Errorf("want labels not ready and conditions Unknown: %+v", node)
		}
	}
	awaitStatus(t, fs, fleet.AgentGone, 2)
	awaitReason(t, healthy, snapshot.Mounted)
	awaitReason(t, underSystemd, snapshot.Mounted)

	// An agent that reports a boot before the kubelet does is not contradicted.
	ahead := stateOf(snapshot.Mounted)
	ahead.BootID = "boot-3"
	agent := startAgent(t, rebooted.Name, ahead)
	awaitStatus(t, fs, fleet.AgentGone, 3)
	patchStatus(t, rebooted, `{"status":{"nodeInfo":{"bootID":"boot-3"}}}`)
	expectWrites(t, agent, 1)
}

func TestDeletionWaitsForTheNodes(t *testing.T) {
	both := stateOf(snapshot.Mounted)
	both.FileSystems = append(both.FileSystems, snapshot.FileSystem{Name: "home", Verdict: both.Mounts})
	nodes, agents := startFleet(t, "holder", both, both)
	scratch, home := create(t, newFileSystem("scratch")), create(t, newFileSystem("home"))
	startController(t, 100*time.Millisecond, time.Hour)
	for _, fs := range []*v1.LustreFileSystem{scratch, home} {
		awaitStatus(t, fs, snapshot.Mounted, 2)
		check(t, admin.Delete(t.Context(), fs))
		if c := awaitStatus(t, fs, fleet.Deleting, 2); !strings.Contains(c.Message, "holder-0, holder-1") {
			t.Errorf("message %q; want it to name both nodes", c.Message)
		}
	}

	patch(t, scratch, `{"metadata":{"annotations":{"lustre-agent.io/skip-nodes":"true"}}}`)
	awaitGone(t, scratch)
	agents[0].publish(stateOf(snapshot.Mounted))
	awaitStatus(t, home, fleet.Deleting, 1)
	check(t, admin.Delete(t.Context(), nodes[1]))
	awaitGone(t, home)
}

func TestALargeFleetIsCountedAtOnceAndAgentsLearnOfTheCrowd(t *testing.T) {
	for i := range plan.SmallCrowd {
		create(t, newAgentPod(create(t, newNode(fmt.Sprint("waiting-", i))).Name))
	}
	_, agents := startFleet(t, "crowd", stateOf(snapshot.Mounted))
	// With this interval, a status that is not written at once is not written in this test.
	startController(t, 24*time.Hour, time.Hour)
	create(t, newFileSystem("home"))
	agent := agents[0]
	cluster.Eventually(t, func() error {
		agent.mu.Lock()
		defer agent.mu.Unlock()
		return expect(agent.crowds["home"] == plan.SmallCrowd+1, "the agent knows of the crowds %v", agent.crowds)
	})
}

func TestAControllerThatCannotFillItsCacheStillStops(t *testing.T) {
	// This user may not list pods.
	mgr, err := controller.NewManager(agentConfig, controller.Options{Namespace: namespace})
	check(t, err)
	check(t, fleetpart.Setup(t.Context(), mgr, fleetpart.DefaultOptions(namespace)))
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(time.Second, cancel)
	ended := make(chan error, 1)
	go func() { ended <- mgr.Start(ctx) }()
	cluster.Eventually(t, func() error { return expect(len(ended) > 0, "want the manager to end") })
}
