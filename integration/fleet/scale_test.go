package fleet

import (
	"flag"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/fleet"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/measure"
)

var (
	fleetNodes  = flag.Int("fleet.nodes", 100, "simulated nodes in BenchmarkFleet")
	fleetSteady = flag.Duration("fleet.steady", time.Minute, "length of BenchmarkFleet's steady state")
)

// BenchmarkFleet takes a fleet through a rollout, a steady state and an outage, and counts what that costs.
// Each node is the real reporting code on a connection of its own. The controller and the plugin are the real programs.
func BenchmarkFleet(b *testing.B) {
	size := *fleetNodes
	perNode := func(count float64, unit string) { b.ReportMetric(count/float64(size), unit+"/node") }
	plugin := build(b, "kubectl-lustre")
	fs := create(b, newFileSystem("scratch"))
	names := createNodes(b, size)
	controller := exec.Command(build(b, "lustre-agent-controller"), "--namespace", namespace,
		"--health-listen=", "--metrics-listen=", "--log-level=error")
	startProgram(b, controller)

	var agents []*scriptedAgent
	publish := func(reason snapshot.Reason) {
		for _, agent := range agents {
			state := stateOf(reason)
			state.Time = time.Now()
			agent.publish(state)
		}
	}
	rollout := costOf(b, func() {
		for _, name := range names {
			agents = append(agents, startAgent(b, name, stateOf(snapshot.Mounted)))
			time.Sleep(20 * time.Millisecond)
		}
		awaitFleet(b, fs, snapshot.Mounted, size)
	})
	perNode(rollout.nodeWrites, "rollout-writes")
	perNode(rollout.lists, "rollout-lists")
	perNode(rollout.statusBytes, "rollout-status-B")

	b.ReportMetric(rollout.rejected, "rollout-429s")

	stopBystander := startBystander(b)
	steady := costOf(b, func() {
		for end := time.Now().Add(*fleetSteady); time.Now().Before(end); time.Sleep(5 * time.Second) {
			publish(snapshot.Mounted)
		}
	})
	calm := stopBystander()
	perNode(steady.nodeWrites+steady.events, "steady-writes")
	perNode(steady.lists, "steady-lists")
	perNode(steady.openWatches, "watches")

	var peak int64
	stopBystander = startBystander(b)
	outage := costOf(b, func() {
		defer trackPeakRate(b, agents, &peak)()
		publish(snapshot.Unresponsive)
		awaitFleet(b, fs, fleet.Outage, 0)
		publish(snapshot.ServerUnreachable)
		time.Sleep(time.Second)
		publish(snapshot.Recovering)
		time.Sleep(time.Second)
		publish(snapshot.Mounted)
		awaitFleet(b, fs, snapshot.Mounted, size)
	})
	busy := stopBystander()
	perNode(outage.nodeWrites, "outage-writes")
	perNode(outage.statusBytes, "outage-status-B")
	b.ReportMetric(outage.events, "outage-events")
	b.ReportMetric(outage.rejected, "outage-429s")
	b.ReportMetric(float64(peak), "outage-peak-writes/s")
	b.ReportMetric(calm.Quantile(0.5), "calm-get-p50-ms")
	b.ReportMetric(calm.Quantile(0.99), "calm-get-p99-ms")
	b.ReportMetric(busy.Quantile(0.5), "outage-get-p50-ms")
	b.ReportMetric(busy.Quantile(0.99), "outage-get-p99-ms")
	b.ReportMetric(busy.Quantile(1), "outage-get-worst-ms")
	b.ReportMetric(busy.Quantile(0.99)/calm.Quantile(0.99), "outage/calm-p99")
	b.ReportMetric(mebibytes(b, controller.Process.Pid, "status", "VmHWM:"), "controller-MiB")

	// The last status is still on its way to every node.
	time.Sleep(15 * time.Second)
	var ours, ownCPU, stock measure.Series
	for range 5 {
		command := exec.Command(plugin)
		ours.Time(func() { check(b, command.Run()) })
		ownCPU.Add(command.ProcessState.UserTime() + command.ProcessState.SystemTime())
		stock.Time(func() { check(b, control.Command("kubectl", "get", "nodes", "--show-labels").Run()) })
	}
	ours.Report(b, "fleet-ms")
	ownCPU.Report(b, "fleet-CPU-ms")
	stock.Report(b, "kubectl-get-nodes-ms")
}

// BenchmarkMountedToLabel times a snapshot's way to a watcher of the Node, beside a bare patch of one label.
func BenchmarkMountedToLabel(b *testing.B) {
	var ours, bare measure.Series
	for i := 0; b.Loop(); i++ {
		node := create(b, newNode(fmt.Sprint("timed-", i, "-", time.Now().Unix())))
		agent := startAgent(b, node.Name, stateOf(snapshot.Mounting))
		awaitReason(b, node, snapshot.Mounting)
		watcher, err := admin.Watch(b.Context(), &corev1.NodeList{}, client.MatchingFields{"metadata.name": node.Name})
		check(b, err)
		awaitLabel(b, watcher, "pool", "gpu")
		ours.Time(func() {
			agent.publish(stateOf(snapshot.Mounted))
			awaitLabel(b, watcher, v1.LabelReady, "true")
		})
		agent.stop()
		bare.Time(func() {
			patchStatus(b, node, `{"metadata":{"labels":{"pool":"cpu"}}}`)
			awaitLabel(b, watcher, "pool", "cpu")
		})
		watcher.Stop()
	}
	ours.Report(b, "label-ms")
	bare.Report(b, "bare-patch-ms")
}

func awaitLabel(b *testing.B, watcher watch.Interface, key, value string) {
	for event := range watcher.ResultChan() {
		if node, ok := event.Object.(*corev1.Node); ok && node.Labels[key] == value {
			return
		}
	}
	b.Fatalf("the watch ended before %s=%s", key, value)
}

func awaitFleet(b *testing.B, fs *v1.LustreFileSystem, reason snapshot.Reason, ready int) {
	for deadline := time.Now().Add(15 * time.Minute); time.Now().Before(deadline); time.Sleep(time.Second) {
		check(b, admin.Get(b.Context(), client.ObjectKeyFromObject(fs), fs))
		if c := meta.FindStatusCondition(fs.Status.Conditions, v1.ConditionReady); c != nil && c.Reason == string(reason) && int(fs.Status.NodesReady) == ready {
			return
		}
	}
	b.Fatalf("status %+v; want %s with %d ready", fs.Status, reason, ready)
}

// createNodes makes Nodes as heavy as a cloud's, with 30 labels and the kubelet's limit of 50 images, each with an agent's pod.
func createNodes(b *testing.B, count int) (names []string) {
	var group errgroup.Group
	group.SetLimit(4)
	for i := range count {
		node := newNode(fmt.Sprintf("ip-10-0-%d-%d.eu-west-1.compute.internal", i/250, i%250))
		for j := range 30 {
			node.Labels[fmt.Sprint("karpenter.example/instance-property-", j)] = fmt.Sprint("value-", i%7)
		}
		for j := range 50 {
			image := fmt.Sprint("registry.example/team/image-", j)
			node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{image + ":v1", image + "@sha256:" + strings.Repeat("0", 64)}})
		}
		names = append(names, node.Name)
		group.Go(func() error {
			pod := newAgentPod(node.Name)
			if err := admin.Create(b.Context(), node); err != nil {
				return err
			}
			if err := admin.Create(b.Context(), pod); err != nil {
				return err
			}
			return admin.Status().Patch(b.Context(), pod, client.RawPatch(types.MergePatchType, []byte(podIsReady)))
		})
	}
	check(b, group.Wait())
	return names
}
