//go:build lustre

package failover

import (
	"time"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/rig"
)

// powerLoss ends with A still away. The idle clients must find their OSTs on B with no I/O to help them.
func (s scene) powerLoss() {
	s.begin(primaryOnA...)
	s.awaitAll(notDegraded(snapshot.FailedOver))
	s.far.Await(importsIdle("OST0002"))
	s.idle.Await(importsIdle("OST0000"))

	stories := s.cutPower(s.pair.A)
	s.takeOver(s.pair.B)
	s.awaitTheEnd(stories)
	s.awaitAll(degraded(snapshot.FailedOver, primaryOnA...), s.showsTheirServers(primaryOnA...))
}

// beginWithADead leaves every target on B, and A without power.
func (s scene) beginWithADead() {
	s.t.Helper()
	s.begin()
	s.pair.PowerOff(s.pair.A)
}

// deadFirst is a resource whose source names A before B.
func (s scene) deadFirst(name string) string {
	return rig.FileSystemYAML(name, lab.NID(s.pair.A.Addr())+":"+lab.NID(s.pair.B.Addr())+":/"+lab.PairFileSystem)
}

func (s scene) newResourceWithThePrimaryDead() {
	s.beginWithADead()
	clients := []client{s.idle, s.busy}
	for _, c := range clients {
		c.Configure(s.resource(ha, ""), s.deadFirst("second"))
	}
	for _, c := range clients {
		c.Await(rig.Working("second"), rig.Ready)
		c.Configure(s.resource(ha, ""))
	}
	s.awaitAll(rig.Gone("second"))
}

func (s scene) coldBootWithThePrimaryDead() {
	s.beginWithADead()
	var clients []client
	for _, like := range []client{s.idle, s.busy} {
		c := s.bootClient(lab.GuestOptions{Lustre: like.guest.Lustre})
		c.Configure(s.deadFirst(ha))
		c.Start()
		clients = append(clients, c)
	}
	for _, c := range clients {
		c.Await(rig.Ready)
		c.sh("dd if=/dev/zero of=%s/%s bs=4K count=1 conv=fsync", rig.MountRoot(ha), c.guest.Name)
		c.leave()
	}
}

// powerCycleWithThePartnerDead has Lustre try a dead server and a returning one in turn.
func (s scene) powerCycleWithThePartnerDead() {
	s.beginWithADead()

	stories := s.cutPower(s.pair.B)
	s.powerOn(s.pair.B)
	s.takeOver(s.pair.B)
	s.awaitTheEnd(stories)
}

func (s scene) secondMDTMoves() {
	s.powerOn(s.pair.A)
	s.begin()
	stories := s.listen()

	s.unmount("MDT0001")
	s.awaitAll(rig.Failing(ha, snapshot.TargetsUnavailable), rig.Says("MDT0001"))
	s.busyWriter.Await(s.t, s.busyWriter.Paths[0], s.busyWriter.Paths[2])
	s.takeOver(s.pair.A)
	s.awaitTheEnd(stories)
	s.awaitAll(degraded(snapshot.FailedOver, "MDT0001"), s.showsTheirServers("MDT0001"))
}

// serverReturnsEmpty has a server answer again while its target is still down.
func (s scene) serverReturnsEmpty() {
	s.begin("MDT0001")

	stories := s.cutPower(s.pair.A)
	s.powerOn(s.pair.A)
	s.awaitAll(rig.Failing(ha, snapshot.TargetsUnavailable), rig.Says("MDT0001"))
	s.takeOver(s.pair.B)
	s.awaitTheEnd(stories)
}

func (s scene) mgsMoves() {
	s.powerOn(s.pair.A)
	s.begin()
	stories := s.listen()

	s.move(s.pair.A, lab.MGS)
	s.awaitAll(s.showsTheirServers(lab.MGS), notDegraded(snapshot.MGSUnavailable))
	for _, story := range stories {
		story.wantNoChange()
	}
}

func (s scene) mgsLosesPower() {
	s.begin(lab.MGS)
	stories := s.listen()

	s.pair.PowerOff(s.pair.A)
	s.awaitAll(degraded(snapshot.MGSUnavailable))
	s.awaitWriters()
	s.takeOver(s.pair.B)
	s.awaitAll(s.showsTheirServers(lab.MGS), notDegraded(snapshot.MGSUnavailable))
	for _, story := range stories {
		story.wantNoChange()
	}
}

func (s scene) failback() {
	s.powerOn(s.pair.A)
	s.begin()
	s.awaitAll(degraded(snapshot.FailedOver, primaryOnA...))
	// An idle client may be ready between the MDT's return and its next look at the OSTs.
	story := s.busy.listen()

	s.unmount(primaryOnA...)
	s.awaitAll(rig.Failing(ha, snapshot.TargetsUnavailable))
	s.takeOver(s.pair.A)
	s.awaitTheEnd(nil)
	story.wantOneOutage()
	s.awaitAll(notDegraded(snapshot.FailedOver), s.showsTheirServers(primaryOnA...))
}

// ostsUnmountedOnLiveServers leaves the idle clients no sign of trouble: every server answers, and every lookup works.
func (s scene) ostsUnmountedOnLiveServers() {
	s.begin(primaryOnA...)
	s.idle.Await(importsIdle("OST0000"))
	stories := s.listen()

	s.unmount(osts...)
	s.awaitAll(rig.Failing(ha, snapshot.TargetsUnavailable), targetsLost(osts...))
	// Longer than it takes an import to go idle again.
	s.idle.Keeps(40*time.Second, rig.Failing(ha, snapshot.TargetsUnavailable), targetsLost(osts...))
	lab.Check(s.t, s.pair.FailBack(lab.Context(s.t)))
	s.awaitTheEnd(stories)
}

// A blackhole that is shorter than Lustre's timeouts leaves the imports connected. The agent ends the stalled sockets,
// and the writes in them are lost. Steady I/O to another server keeps Lustre from ever timing those writes out.
func (s scene) shortBlackholeOnABusyNode() {
	s.begin("OST0000")
	write := func(c client, target string, every time.Duration) *rig.Writer {
		file := rig.PlaceFile(s.t, s.busy.guest.Guest, rig.MountRoot(ha)+"/rewritten-by-"+c.guest.Name, target)
		return rig.StartWriter(s.t, s.lab, c.guest.Guest, every, file)
	}
	var cutOff []*rig.Writer
	for _, c := range []client{s.busy, s.idle} {
		cutOff = append(cutOff, write(c, "OST0000", time.Second))
		write(c, "OST0001", 100*time.Millisecond)
	}

	for range 3 {
		heal := s.lab.Fault(s.t, lab.Fault{Kind: lab.Blackhole, Server: s.pair.A.Addr()})
		time.Sleep(9 * time.Second)
		heal()
		for _, writer := range cutOff {
			writer.Await(s.t)
		}
		s.awaitAll(rig.Ready)
	}
	for _, writer := range cutOff {
		if failures := writer.Failures(); failures > 0 {
			s.t.Errorf("%d writes to %s failed", failures, writer.Paths[0])
		}
	}
}
