//go:build lustre

package node

import (
	"context"
	"flag"
	"fmt"
	"strings"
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

var runs = flag.Int("runs", 5, "how many outages BenchmarkOutage makes")

type timings struct{ measure.Timings }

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
	return subject{c, "stock", rig.FirstImportsConnected(b, c.guest.Guest, "otherfs")}
}

var outages = []time.Duration{70 * time.Second, 80 * time.Second, 100 * time.Second, 120 * time.Second, 240 * time.Second}

// BenchmarkOutage blackholes a server for 70 to 240 s. It times the signal's turn, and after the outage the
// moment when the signal is good again and a new file has been written and synced.
// Between the outages it times the answer for a server that is absent from the start.
func BenchmarkOutage(b *testing.B) {
	plane := startControlPlane(b)
	lab.Check(b, plane.Apply(benchResources()))
	var (
		times                timings
		background           errgroup.Group
		subjects, idleAgents []subject
	)
	defer times.Print()
	for _, version := range versions(b) {
		mounter := newStockClient(b, version)
		background.Go(func() error { return times.absentWithMount(b.Context(), mounter) })
		for _, load := range []string{"idle", "busy"} {
			stock, agent := stockSubject(b, version), agentSubject(b, plane, version)
			for _, s := range []*subject{&stock, &agent} {
				s.name = fmt.Sprintf("%s %s %s", version, load, s.name)
				if load == "busy" {
					s.sh("while :; do dd if=/dev/zero of=%s/load bs=256K count=1 conv=fsync status=none || true; sleep 1; done &", s.dir("scratch"))
				}
			}
			subjects = append(subjects, stock, agent)
			if load == "idle" {
				idleAgents = append(idleAgents, agent)
			}
		}
	}
	for run := range *runs {
		length := outages[run%len(outages)]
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
			m.Add(what+" "+s.name, time.Since(start))
			return nil
		})
	}
	lab.Check(b, group.Wait())
}

func absentSource(run int) string { return source(lab.Address(0, 200+run), "testfs") }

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
	for run := range *runs {
		start := time.Now()
		if _, err := c.guest.Run(ctx, "if mount -t lustre "+absentSource(run)+" /mnt; then false; fi"); err != nil {
			return err
		}
		m.Add("absent "+c.guest.Lustre+" stock", time.Since(start))
	}
	return nil
}
