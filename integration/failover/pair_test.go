//go:build lustre

package failover

import (
	"flag"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/rig"
)

var swap = flag.Bool("swap", false, "have the oldest Lustre client be the busy one, and the newest the idle one")

var (
	osts       = []string{"OST0000", "OST0001", "OST0002"}
	primaryOnA = []string{"MDT0000", "OST0000", "OST0002"}
)

// scene is the pair with its clients. Each fault is tried on all of them at once.
type scene struct {
	site
	idle client // does no I/O
	busy client
	far  client // idle, on the servers' second network, with peer discovery off
	// unattended is busy, and its agent was stopped after it had mounted.
	unattended client

	busyWriter, unattendedWriter *rig.Writer
}

// TestPair's steps share one pair. Each first puts the targets where it needs them, so any can be run alone.
// In this order they need the fewest moves.
func TestPair(t *testing.T) {
	s := newScene(t)
	for _, step := range []struct {
		name string
		run  func(scene)
	}{
		{"PowerLoss", scene.powerLoss},
		{"NewResourceWithThePrimaryDead", scene.newResourceWithThePrimaryDead},
		{"ColdBootWithThePrimaryDead", scene.coldBootWithThePrimaryDead},
		{"PowerCycleWithThePartnerDead", scene.powerCycleWithThePartnerDead},
		{"SecondMDTMoves", scene.secondMDTMoves},
		{"ServerReturnsEmpty", scene.serverReturnsEmpty},
		{"ShortBlackholeOnABusyNode", scene.shortBlackholeOnABusyNode},
		{"MGSMoves", scene.mgsMoves},
		{"MGSLosesPower", scene.mgsLosesPower},
		{"Failback", scene.failback},
		{"OSTsUnmountedOnLiveServers", scene.ostsUnmountedOnLiveServers},
		{"DeactivatedOST", scene.deactivatedOST},
		{"Eviction", scene.eviction},
		{"FullOST", scene.fullOST},
		{"Subdirectories", scene.subdirectories},
		{"ManyResources", scene.manyResources},
		{"EditsAndKills", scene.editsAndKills},
		{"LittleMemory", scene.littleMemory},
		{"ClockJumps", scene.clockJumps},
		{"ManyBinds", scene.manyBinds},
	} {
		t.Run(step.name, func(t *testing.T) {
			s := s.in(t)
			if *recordTo != "" {
				defer s.record(step.name+"-idle", s.idle)()
				defer s.record(step.name+"-busy", s.busy)()
			}
			step.run(s)
		})
	}

	s.takeOver(s.pair.B) // in case a step failed half-way
	s.awaitWriters()
	s.busyWriter.Stop()
	s.unattendedWriter.Stop()
	s.busyWriter.WantIntact(t, s.unattended.guest.Guest)
	s.unattendedWriter.WantIntact(t, s.busy.guest.Guest)
	s.unattended.Start()
	s.unattended.Await(rig.Ready)
}

func newScene(t *testing.T) scene {
	s := scene{site: newSite(t, lab.PairOptions{SecondNetwork: true})}
	trees, err := lab.LustreTrees()
	lab.Check(t, err)
	busyVersion, idleVersion := trees[0].Version, trees[len(trees)-1].Version
	if *swap {
		busyVersion, idleVersion = idleVersion, busyVersion
	}
	t.Logf("the idle clients have Lustre %s, and the busy ones %s", idleVersion, busyVersion)
	s.idle = s.bootClient(lab.GuestOptions{Name: "idle", Lustre: idleVersion})
	s.busy = s.bootClient(lab.GuestOptions{Name: "busy", Lustre: busyVersion})
	s.far = s.bootClient(lab.GuestOptions{Name: "far", Lustre: idleVersion, NICs: []lab.NIC{{Network: 1}}})
	s.unattended = s.bootClient(lab.GuestOptions{Name: "unattended", Lustre: busyVersion})

	s.far.sh("ip route del default")
	s.far.Configure(rig.FileSystemYAML(ha, s.pair.SourceOn(1)), rig.ClientConfigYAML(
		"lnet: {networks: [{name: tcp1, interfaces: [eth0]}]}",
		`modules: {parameters: {lnet: {lnet_peer_discovery_disabled: "1"}}}`))
	s.far.Start()
	for _, c := range []client{s.idle, s.busy, s.unattended} {
		c.Configure(s.resource(ha, ""))
		c.Start()
	}
	s.unattended.Await(rig.Ready)
	s.unattended.Stop(syscall.SIGTERM)
	s.awaitAll(rig.Ready)
	if got := s.far.sh("cat /sys/module/lnet/parameters/lnet_peer_discovery_disabled"); got != "1" {
		t.Fatalf("the far client has lnet_peer_discovery_disabled=%s", got)
	}
	s.busyWriter = s.startWriter(s.busy)
	s.unattendedWriter = s.startWriter(s.unattended)
	return s
}

// startWriter has a client make files in three directories, one for each OST. Only the second is on MDT0001.
func (s scene) startWriter(c client) *rig.Writer {
	lab.Check(s.t, c.guest.InstallLustreTools(lab.Context(s.t)))
	var dirs []string
	for ost := range osts {
		dir := fmt.Sprintf("%s/%s%d", rig.MountRoot(ha), c.guest.Name, ost)
		c.sh("lfs mkdir -i %d %s; lfs setstripe -c 1 -i %d %[2]s", ost%2, dir, ost)
		dirs = append(dirs, dir)
	}
	return rig.StartWriter(s.t, s.lab, c.guest.Guest, 4*time.Second, dirs...)
}

// in hands the scene to a subtest.
func (s scene) in(t *testing.T) scene {
	s.t = t
	for _, c := range []*client{&s.idle, &s.busy, &s.far, &s.unattended} {
		*c = drive(t, c.guest)
	}
	return s
}

// agents lists the clients whose agents run.
func (s scene) agents() []client { return []client{s.busy, s.idle, s.far} }

func (s scene) awaitAll(conditions ...rig.Condition) {
	s.t.Helper()
	for _, c := range s.agents() {
		c.Await(conditions...)
	}
}

func (s scene) awaitWriters() {
	s.t.Helper()
	now := time.Now()
	s.busyWriter.AwaitAfter(s.t, now)
	s.unattendedWriter.AwaitAfter(s.t, now)
}

// begin puts these targets on A and all others on B, and waits until every client works.
func (s scene) begin(onA ...string) {
	s.t.Helper()
	s.place(onA...)
	s.awaitWriters()
	s.awaitAll(rig.Ready, s.showsTheirServers(lab.MGS, "MDT0000", "MDT0001"))
}

func (s scene) listen() []story {
	var stories []story
	for _, c := range s.agents() {
		stories = append(stories, c.listen())
	}
	return stories
}

// cutPower returns the agents' stories once each has found that a server with a metadata target is gone.
func (s scene) cutPower(server *lab.Guest) []story {
	s.t.Helper()
	stories := s.listen()
	s.pair.PowerOff(server)
	s.awaitAll(rig.Failing(ha, lostReasons...))
	time.Sleep(5 * time.Second)
	for _, story := range stories {
		story.wantNoRecoveryYet()
	}
	return stories
}

// awaitTheEnd is called as soon as every target is mounted again, with the stories from before the fault.
func (s scene) awaitTheEnd(stories []story) {
	s.t.Helper()
	endings := s.listen()
	s.awaitRecovery()
	s.awaitWriters()
	s.awaitAll(rig.Ready)
	for i := range stories {
		stories[i].wantOneOutage()
		endings[i].wantNoRelapse()
	}
}
