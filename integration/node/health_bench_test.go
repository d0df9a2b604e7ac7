//go:build lustre

package node

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/measure"
	"github.com/lustre-agent/lustre-agent/integration/rig"
)

// Each of these benchmarks is one long experiment, so run them with -benchtime=1x. The stock figures come from
// clients of their own, without the agent, whose probes would otherwise hurry Lustre along.

var stressFor = flag.Duration("stress", 20*time.Minute, "how long BenchmarkFalseAlarms runs")

// timings collects samples from any goroutine.
type timings struct {
	mu      sync.Mutex
	samples map[string]measure.Series
}

func (m *timings) add(name string, took time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.samples == nil {
		m.samples = map[string]measure.Series{}
	}
	m.samples[name] = append(m.samples[name], took.Seconds())
	fmt.Printf("%s  %s: %.1f s\n", time.Now().Format(time.TimeOnly), name, took.Seconds())
}

// print does not use b.Log, which cuts long output short.
func (m *timings) print() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(m.samples)) {
		fmt.Printf("%-36s %v seconds\n", name, m.samples[name])
	}
}

func poll(ctx context.Context, done func() bool) error {
	for !done() && ctx.Err() == nil {
		time.Sleep(200 * time.Millisecond)
	}
	return ctx.Err()
}

// benchSources are four file systems. Only the one named scratch is on the second server.
var benchSources = map[string]string{"scratch": otherfs, "home": testfs, "projects": testfs + "/projects", "data": testfs + "/projects/a"}

func benchResources() string {
	var text strings.Builder
	for name, source := range benchSources {
		text.WriteString(rig.FileSystemYAML(name, source))
	}
	return text.String()
}

func newStockClient(b *testing.B, version string) client {
	c := newClient(b, version)
	lab.Check(b, c.guest.InstallLustreTools(lab.Context(b)))
	c.sh("modprobe lustre")
	return c
}

// subject is a client under measurement. healthy is its signal: the Node's label, or without the agent its imports.
type subject struct {
	client
	name    string
	healthy func(context.Context) bool
}

func agentSubject(b *testing.B, plane controlPlane, version string) subject {
	c := newClient(b, version)
	plane.register(c)
	c.startInCluster()
	plane.await(c, showsReady)
	return subject{c, "agent", func(context.Context) bool {
		node, err := plane.node(c)
		return err == nil && node.Labels[scratchLabel] == "ready"
	}}
}

func stockSubject(b *testing.B, version string) subject {
	c := newStockClient(b, version)
	for name, source := range benchSources {
		c.sh("mkdir -p %[1]s; mount -t lustre %[2]s %[1]s", rig.MountRoot(name), source)
	}
	files := strings.Fields(c.sh("find /proc/fs/lustre /sys/kernel/debug/lustre -path '*/[om][sd]c/otherfs-*' -name '*_server_uuid'"))
	if len(files) != 2 {
		b.Fatalf("want the state of one MDT and one OST; found %v", files)
	}
	return subject{c, "stock", func(ctx context.Context) bool {
		return !slices.ContainsFunc(files, func(file string) bool {
			state, _ := c.guest.ReadFile(ctx, file)
			return !strings.Contains(string(state), "FULL") && !strings.Contains(string(state), "IDLE")
		})
	}}
}

var outages = []time.Duration{70 * time.Second, 80 * time.Second, 100 * time.Second, 120 * time.Second, 240 * time.Second}

// BenchmarkOutage blackholes a server for 70 to 240 s. It times the signal's turn, and after the outage the
// moment when the signal is good again and a new file has been written and synced.
// Between the outages it times the answer for a server that is absent from the start.
func BenchmarkOutage(b *testing.B) {
	for _, version := range versions(b) {
		b.Run(version, func(b *testing.B) { measureOutages(b, version) })
	}
}

func measureOutages(b *testing.B, version string) {
	plane := startControlPlane(b)
	lab.Check(b, plane.Apply(benchResources()))
	var (
		times      timings
		background errgroup.Group
	)
	defer times.print()
	mounter := newStockClient(b, version)
	background.Go(func() error { return times.absentWithMount(b.Context(), mounter) })
	subjects := []subject{stockSubject(b, version), stockSubject(b, version), agentSubject(b, plane, version), agentSubject(b, plane, version)}
	for i := range subjects {
		s, load := &subjects[i], "idle"
		if i%2 == 1 {
			load = "busy"
			s.sh("while :; do dd if=/dev/zero of=%s/load bs=256K count=1 conv=fsync status=none || true; sleep 1; done &", s.dir("scratch"))
		}
		s.name = fmt.Sprintf("%s %s %s", version, load, s.name)
	}
	idleAgents := subjects[2:3]
	for run, length := range outages {
		times.absentWithAgent(b, plane, idleAgents, run)
		time.Sleep(30 * time.Second) // idle imports disconnect after 20 s
		ctx, cancel := context.WithTimeout(b.Context(), 3*lab.Patience)
		for _, s := range subjects {
			lab.Check(b, poll(ctx, func() bool { return s.healthy(ctx) }))
		}
		heal := theSite(b).Fault(b, lab.Fault{Kind: lab.Blackhole, Server: secondAddr})
		outage, over := context.WithTimeout(ctx, length)
		// A signal that never turns counts as the whole outage.
		times.each(b, "detect", time.Now(), subjects, func(s subject) error {
			_ = poll(outage, func() bool { return !s.healthy(outage) })
			return nil
		})
		<-outage.Done()
		over()
		heal()
		times.each(b, "recover", time.Now(), subjects, func(s subject) error {
			return poll(ctx, func() bool {
				if !s.healthy(ctx) {
					return false
				}
				_, err := s.guest.Run(ctx, fmt.Sprintf("exec dd if=/dev/zero of=%s/run%d bs=4K count=1 conv=fsync", s.dir("scratch"), run))
				return err == nil
			})
		})
		cancel()
	}
	lab.Check(b, background.Wait())
}

// each times one piece of work for all the subjects at once.
func (m *timings) each(b *testing.B, what string, start time.Time, subjects []subject, work func(subject) error) {
	var group errgroup.Group
	for _, s := range subjects {
		group.Go(func() error {
			if err := work(s); err != nil {
				return fmt.Errorf("%s %s: %w", what, s.name, err)
			}
			m.add(what+" "+s.name, time.Since(start))
			return nil
		})
	}
	lab.Check(b, group.Wait())
}

func absentSource(run int) string { return source(lab.Address(0, 250+run), "testfs") }

// absentWithAgent times the way from kubectl apply of a resource to ServerUnreachable.
func (m *timings) absentWithAgent(b *testing.B, plane controlPlane, agents []subject, run int) {
	ctx, start := lab.Context(b), time.Now()
	lab.Check(b, plane.Apply(rig.FileSystemYAML("absent", absentSource(run), "required: false")))
	m.each(b, "absent", start, agents, func(s subject) error {
		_, err := rig.Await(ctx, s.guest, rig.Failing("absent", snapshot.ServerUnreachable))
		return err
	})
	_, err := plane.Kubectl("delete", "lustrefilesystem", "absent")
	lab.Check(b, err)
}

// absentWithMount times mount's way to an error, once for each run.
func (m *timings) absentWithMount(ctx context.Context, c client) error {
	for run := range outages {
		start := time.Now()
		if _, err := c.guest.Run(ctx, "if mount -t lustre "+absentSource(run)+" /mnt; then false; fi"); err != nil {
			return err
		}
		m.add("absent "+c.guest.Lustre+" stock", time.Since(start))
	}
	return nil
}

// BenchmarkFalseAlarms counts the times that a healthy node is called not ready, while its one CPU is saturated,
// it writes and reads as fast as it can, and 1% of its packets are lost.
func BenchmarkFalseAlarms(b *testing.B) {
	for _, version := range versions(b) {
		b.Run(version, func(b *testing.B) {
			c := newClient(b, version)
			c.Configure(benchResources())
			c.Start()
			last := c.Await(rig.Ready)
			c.fault(lab.Fault{Kind: lab.Loss, Server: firstAddr, Percent: 1})
			c.fault(lab.Fault{Kind: lab.Loss, Server: secondAddr, Percent: 1})
			c.sh(`while :; do :; done &
while dd if=/dev/zero of=%[1]s bs=1M count=32 conv=fsync status=none && dd if=%[1]s of=/dev/null bs=4M iflag=direct status=none; do echo 64 >>/tmp/moved; done &
echo $! >/tmp/writer`, c.dir("scratch")+"/load")
			alarms := 0
			for end := time.Now().Add(*stressFor); time.Now().Before(end); time.Sleep(2 * time.Second) {
				state, err := rig.Status(lab.Context(b), c.guest)
				lab.Check(b, err)
				// Since also moves for an alarm that came and went between two looks.
				if last.Ready && !state.Mounts.Since.Equal(last.Mounts.Since) {
					alarms++
					fmt.Printf("alarm at %v:\n%s", state.Mounts.Since, rig.Describe(state))
				}
				last = state
			}
			moved := c.sh("kill $(cat /tmp/writer); echo $(($(wc -l </tmp/moved) * 64))")
			fmt.Printf("%s: %d false alarms in %v, while %s MiB moved\n", version, alarms, *stressFor, moved)
			b.ReportMetric(float64(alarms), "alarms")
		})
	}
}
