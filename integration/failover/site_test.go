//go:build lustre

package failover

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/rig"
)

// ha is the name of the resource that every client has.
const ha = "ha"

// site is a pair in the hands of one test.
type site struct {
	t    testing.TB
	lab  *lab.Lab
	pair *lab.Pair
}

func newSite(t testing.TB, options lab.PairOptions) site {
	l := lab.New(t)
	return site{t, l, l.Pair(t, options)}
}

// client is a guest with the agent and Lustre's modules, in the hands of one test.
type client struct {
	rig.Agent
	t     testing.TB
	guest *rig.GuestNode
}

func drive(t testing.TB, guest *rig.GuestNode) client { return client{rig.Drive(t, guest), t, guest} }

func (s site) bootClient(options lab.GuestOptions) client {
	s.t.Helper()
	g := s.lab.Guest(s.t, options)
	program, err := lab.Build("agent/cmd/lustre-agent")
	lab.Check(s.t, err)
	guest, err := rig.Install(lab.Context(s.t), s.lab, g, program)
	lab.Check(s.t, err)
	return drive(s.t, guest)
}

func (c client) sh(script string, args ...any) string {
	c.t.Helper()
	return c.guest.Sh(c.t, script, args...)
}

// leave unmounts, so that no later recovery waits for this client.
func (c client) leave() {
	c.t.Helper()
	c.Stop(syscall.SIGTERM)
	c.Run(0, "teardown")
}

// resource is a LustreFileSystem for the pair's file system, or for a subdirectory such as "/projects".
func (s site) resource(name, subdirectory string, extra ...string) string {
	return rig.FileSystemYAML(name, s.pair.Source()+subdirectory, extra...)
}

func (s site) powerOn(server *lab.Guest) {
	s.t.Helper()
	if !server.Running() {
		lab.Check(s.t, s.pair.PowerOn(lab.Context(s.t), server))
	}
}

func (s site) move(to *lab.Guest, targets ...string) {
	s.t.Helper()
	lab.Check(s.t, s.pair.Move(lab.Context(s.t), to, targets...))
}

func (s site) unmount(targets ...string) {
	s.t.Helper()
	lab.Check(s.t, s.pair.Unmount(lab.Context(s.t), targets...))
}

func (s site) takeOver(server *lab.Guest) {
	s.t.Helper()
	lab.Check(s.t, s.pair.TakeOver(lab.Context(s.t), server))
}

func (s site) awaitRecovery() {
	s.t.Helper()
	lab.Check(s.t, s.pair.AwaitRecovery(lab.Context(s.t)))
}

// place puts these targets on A and all others on B, and waits for their recovery.
func (s site) place(onA ...string) {
	s.t.Helper()
	s.powerOn(s.pair.B)
	s.move(s.pair.B, slices.DeleteFunc(s.pair.Targets(), func(target string) bool { return slices.Contains(onA, target) })...)
	if len(onA) > 0 {
		s.powerOn(s.pair.A)
		s.move(s.pair.A, onA...)
	}
	s.awaitRecovery()
}

// shortName is the pair's name for a target.
func shortName(target snapshot.Target) string {
	return strings.TrimPrefix(target.Name, lab.PairFileSystem+"-")
}

// everyTarget holds if ha lists these targets, and holds is true of each.
func everyTarget(names []string, text string, holds func(snapshot.Target) bool) rig.Condition {
	return rig.FileSystem(ha, fmt.Sprint("with ", names, " ", text), func(fs *snapshot.FileSystem) bool {
		count := 0
		for _, target := range fs.Targets {
			if slices.Contains(names, shortName(target)) && holds(target) {
				count++
			}
		}
		return count == len(names)
	})
}

// showsTheirServers holds if the agent shows each of these targets on the server that really has it.
func (s site) showsTheirServers(names ...string) rig.Condition {
	return everyTarget(names, "on the right server", func(target snapshot.Target) bool {
		return slices.ContainsFunc(s.pair.ServerOf(shortName(target)).NICs, func(nic lab.NIC) bool {
			return lab.NID(nic.Addr) == target.Server
		})
	})
}

func importsIdle(names ...string) rig.Condition {
	return everyTarget(names, "idle", func(target snapshot.Target) bool { return target.Import == "IDLE" })
}

func targetsLost(names ...string) rig.Condition {
	return everyTarget(names, "lost", func(target snapshot.Target) bool { return target.State == snapshot.TargetLost })
}

// degraded holds if ha is ready, with an impairment that names each of these targets.
func degraded(reason snapshot.Reason, names ...string) rig.Condition {
	return rig.FileSystem(ha, fmt.Sprint("degraded by ", reason, " of ", names), func(fs *snapshot.FileSystem) bool {
		return fs.Ready && slices.ContainsFunc(fs.Degraded, func(i snapshot.Impairment) bool {
			unnamed := func(name string) bool { return !strings.Contains(i.Message, name) }
			return i.Reason == reason && !slices.ContainsFunc(names, unnamed)
		})
	})
}

// notDegraded holds if ha is ready, without this impairment.
func notDegraded(reason snapshot.Reason) rig.Condition {
	return rig.FileSystem(ha, "ready without "+string(reason), func(fs *snapshot.FileSystem) bool {
		return fs.Ready && !slices.ContainsFunc(fs.Degraded, func(i snapshot.Impairment) bool { return i.Reason == reason })
	})
}
