//go:build lustre

package node

import (
	"context"
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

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
	var clients []client
	for _, version := range versions(b) {
		c := newClient(b, version)
		plane.register(c)
		c.startAsPod("--kubeconfig=/etc/kubeconfig", "--node-name="+c.guest.Name)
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
		moved := c.sh("systemctl stop job io; echo $(($(wc -l </tmp/moved) * 64))")
		fmt.Printf("%s%s: not ready for %.1f s while the witness wrote; "+
			"the label turned %d times; %d bad verdicts were logged; %s MiB moved\n",
			log, c.guest.Lustre, wrong.Seconds(), len(spans), strings.Count(log, " ready=false"), moved)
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

// startStress loses packets, and has the pod that saturates the CPU write and read as fast as it can.
// Each line of /tmp/moved stands for 64 MiB.
func (c client) startStress() {
	c.fault(lab.Fault{Kind: lab.Loss, Server: firstAddr, Percent: 1})
	c.fault(lab.Fault{Kind: lab.Loss, Server: secondAddr, Percent: 1})
	script := fmt.Sprintf(`touch /tmp/moved; while :; do
	dd if=/dev/zero of=%[1]s bs=1M count=32 conv=fsync status=none &&
		dd if=%[1]s of=/dev/null bs=4M iflag=direct status=none && echo >>/tmp/moved
done`, c.dir("scratch")+"/load")
	// With a weight of its own, the I/O is not starved by the spinners.
	c.sh("systemd-run --quiet --unit=io --slice=%s -p CPUWeight=100 sh -c %s", jobPodSlice, lab.Quote(script))
	c.saturateFromPod()
}
