//go:build lustre

package node

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/measure"
	"github.com/lustre-agent/lustre-agent/integration/rig"
)

var rounds = flag.Int("rounds", 9, "how many times a benchmark runs each of the things that it compares")

// startTimes are the times from the start of a program, with no Lustre module loaded.
type startTimes struct{ mounted, inCalls, ready measure.Series }

// racer is a client with two CPUs, the agent and Lustre's own tools. It has a server of its own.
type racer struct {
	*rig.GuestNode
	b *testing.B
}

func newRacer(b *testing.B, l *lab.Lab, version string) racer {
	g := l.Guest(b, lab.GuestOptions{Lustre: version, CPUs: 2, MemoryMiB: 2048, Tracing: true})
	lab.Check(b, g.InstallLustreTools(lab.Context(b)))
	stopwatch, err := lab.Build("integration/cmd/stopwatch")
	lab.Check(b, err)
	lab.Check(b, g.Install(lab.Context(b), stopwatch, "/usr/local/bin/stopwatch"))
	program, err := lab.Build("agent/cmd/lustre-agent")
	lab.Check(b, err)
	node, err := rig.Install(lab.Context(b), l, g, program)
	lab.Check(b, err)
	return racer{node, b}
}

func (r racer) time(into *startTimes, count int, until, command, undo string) {
	r.Sh(r.b, "! grep -E '^(libcfs|lnet|sunrpc) ' /proc/modules")
	var mounted, inCalls, ready time.Duration
	_, err := fmt.Sscan(r.Sh(r.b, "stopwatch -count %d -until %s %s", count, lab.Quote(until), command), &mounted, &inCalls, &ready)
	lab.Check(r.b, err)
	into.mounted.Add(mounted)
	into.inCalls.Add(inCalls)
	into.ready.Add(ready)
	r.Await(r.b, undo)
}

// agent times `run` with these resources, until so many of those named fs... are ready.
func (r racer) agent(into *startTimes, count int, resources string) {
	lab.Check(r.b, r.WriteConfig(lab.Context(r.b), resources))
	r.time(into, count, "msg=Mounted stage=fs", "lustre-agent run --config "+r.ConfigPath(), "lustre-agent teardown")
}

func (r racer) script(into *startTimes, source string) {
	const bringUp = `modprobe lnet; lnetctl lnet configure; lnetctl net add --net tcp --if eth0; modprobe lustre; mount.lustre %s /mnt; echo mounted`
	const undo = `! mountpoint -q /mnt || umount /mnt; lustre_rmmod; modprobe -r sunrpc`
	r.time(into, 1, "^mounted$", "sh -ec "+lab.Quote(fmt.Sprintf(bringUp, source)), undo)
}

// BenchmarkColdStart times the agent and the stock tools in turn, from a kernel without Lustre to a mount.
func BenchmarkColdStart(b *testing.B) {
	l := lab.New(b)
	source := l.Server(b, lab.ServerOptions{}, "testfs").Source("testfs")
	for _, version := range versions(b) {
		b.Run(version, func(b *testing.B) {
			r := newRacer(b, l, version)
			var agent, script startTimes
			for round := range *rounds + 1 {
				r.script(&script, source)
				r.agent(&agent, 1, rig.FileSystemYAML("fs", source))
				if round == 0 { // It fills the page cache.
					agent, script = startTimes{}, startTimes{}
				}
			}
			script.mounted.Report(b, "script-ms")
			agent.mounted.Report(b, "agent-ms")
			agent.ready.Report(b, "agent-ready-ms")
			agent.mounted.Over(script.mounted).Report(b, "agent/script")
			agent.mounted.Over(agent.inCalls).Report(b, "agent/its-calls")
			agent.inCalls.Over(script.mounted).Report(b, "its-calls/script")
		})
	}
}

// BenchmarkOneDeadOfEight times seven file systems' way to ready, with and without a dead eighth, beside one alone.
func BenchmarkOneDeadOfEight(b *testing.B) {
	names := []string{"fs1", "fs2", "fs3", "fs4", "fs5", "fs6", "fs7"}
	l := lab.New(b)
	server := l.Server(b, lab.ServerOptions{GuestOptions: lab.GuestOptions{MemoryMiB: 6144}}, names...)
	seven := ""
	for _, name := range names {
		seven += rig.FileSystemYAML(name, server.Source(name))
	}
	r := newRacer(b, l, "2.15")
	var alone, live, withDead startTimes
	for round := range *rounds + 1 {
		r.agent(&alone, 1, rig.FileSystemYAML("fs1", server.Source("fs1")))
		r.agent(&live, len(names), seven)
		r.agent(&withDead, len(names), rig.FileSystemYAML("dead", absentSource(0))+seven)
		if round == 0 {
			alone, live, withDead = startTimes{}, startTimes{}, startTimes{}
		}
	}
	alone.ready.Report(b, "one-ms")
	withDead.ready.Over(alone.ready).Report(b, "eight/one")
	withDead.ready.Over(live.ready).Report(b, "eight/seven")
}
