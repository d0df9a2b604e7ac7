//go:build lustre

package node

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/lustre-agent/lustre-agent/integration/cluster"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/rig"
)

var stressFor = flag.Duration("stress", 20*time.Minute, "how long BenchmarkFalseAlarms runs")

// BenchmarkFalseAlarms adds up the time in which a node is labelled not ready while a witness on another client writes.
// The node's one CPU is saturated, its agent has the chart's share of it, it writes and reads as fast as it can,
// and 1% of its packets are lost. It has a node of each version at once.
func BenchmarkFalseAlarms(b *testing.B) {
	plane := startControlPlane(b)
	lab.Check(b, plane.Apply(benchResources()))
	witness := startBenchWitness(b)
	weight := chartCPUWeight(b)
	var clients []client
	for _, version := range versions(b) {
		c := newClient(b, version)
		c.sh(`cd /sys/fs/cgroup; echo +cpu >cgroup.subtree_control
mkdir -p agent-pod/container job-pod; echo %d >agent-pod/cpu.weight`, weight)
		c.guest.Cgroup = "/sys/fs/cgroup/agent-pod/container"
		plane.register(c)
		c.startInCluster()
		plane.await(c, showsReady)
		clients = append(clients, c)
	}

	start := time.Now()
	var signals []*rig.Signal
	var logStarts []int
	for _, c := range clients {
		logStarts = append(logStarts, len(c.guest.Log()))
		signals = append(signals, rig.Watch(b, func(context.Context) bool {
			node, err := plane.node(c)
			return err == nil && node.Labels[readyLabel] == "true"
		}))
		c.startStress()
	}
	time.Sleep(*stressFor)

	fmt.Printf("the witness could write for %v of %v\n",
		witness.WritingDuring(rig.Span{From: start}).Round(time.Second), time.Since(start).Round(time.Second))
	for i, c := range clients {
		spans := signals[i].BadSince(start)
		wrong := witness.WritingDuring(spans...)
		// The log also has the alarms that were over before the label could turn.
		log := c.guest.Log()[logStarts[i]:]
		moved := c.sh("echo 1 >/sys/fs/cgroup/job-pod/cgroup.kill; echo $(($(wc -l </tmp/moved) * 64))")
		fmt.Printf("%s%s at cpu.weight %d: not ready for %.1f s while the witness wrote; "+
			"the label turned %d times; %d bad verdicts were logged; %s MiB moved\n",
			log, c.guest.Lustre, weight, wrong.Seconds(), len(spans), strings.Count(log, " ready=false"), moved)
		b.ReportMetric(wrong.Seconds(), "s-not-ready-"+c.guest.Lustre)
	}
}

// startBenchWitness writes to every target that benchSources use.
func startBenchWitness(b *testing.B) *rig.Writer {
	c := newStockClient(b, versions(b)[0])
	var files []string
	for _, name := range []string{"scratch", "home"} {
		c.sh("mkdir -p %[1]s; mount -t lustre %[2]s %[1]s", rig.MountRoot(name), benchSources[name])
		for _, target := range []string{"MDT0000", "OST0000"} {
			files = append(files, rig.PlaceFile(b, c.guest.Guest, c.dir(name)+"/witness", target))
		}
	}
	return rig.StartWriter(b, c.guest.Lab, c.guest.Guest, time.Second, files...)
}

// startStress runs a job whose cgroup has the default weight of 100, as a pod that asks for 2.5 CPUs has.
func (c client) startStress() {
	c.fault(lab.Fault{Kind: lab.Loss, Server: firstAddr, Percent: 1})
	c.fault(lab.Fault{Kind: lab.Loss, Server: secondAddr, Percent: 1})
	// The spinners share one part of the job's time, so that they do not starve its I/O.
	c.sh(`cd /sys/fs/cgroup/job-pod; mkdir io spin; echo +cpu >cgroup.subtree_control; touch /tmp/moved
echo $$ >io/cgroup.procs
while :; do
	dd if=/dev/zero of=%[1]s bs=1M count=32 conv=fsync status=none &&
		dd if=%[1]s of=/dev/null bs=4M iflag=direct status=none && echo 64 >>/tmp/moved
done &
echo $$ >spin/cgroup.procs
for i in $(seq 16); do while :; do :; done & done`, c.dir("scratch")+"/load")
}

// chartCPUWeight is the cpu.weight that the kubelet gives a pod with the chart's default request.
func chartCPUWeight(t testing.TB) int64 {
	root, err := cluster.RepositoryRoot()
	lab.Check(t, err)
	text, err := os.ReadFile(filepath.Join(root, "daemonset/values.yaml"))
	lab.Check(t, err)
	var values struct {
		Agent struct{ Resources corev1.ResourceRequirements }
	}
	lab.Check(t, yaml.Unmarshal(text, &values))
	request := values.Agent.Resources.Requests.Cpu().MilliValue()
	if request == 0 {
		t.Fatal("the chart requests no CPU for the agent")
	}
	// A request becomes cgroup v1 shares, from 2 to 262144. Those are mapped onto weights, from 1 to 10000.
	shares := max(2, request*1024/1000)
	return 1 + (shares-2)*9999/262142
}
