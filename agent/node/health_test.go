package node_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/sim"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func TestEachCauseHasItsOwnReasonAndMendsItself(t *testing.T) {
	for _, tt := range []struct {
		name   string
		cause  func(*sim.State)
		edit   func(*v1.FileSystemSpec)
		reason snapshot.Reason
		names  string
	}{
		{"dropped", func(s *sim.State) { s.Outages[mgs] = sim.Blackhole }, nil, snapshot.ServerUnreachable, mgs},
		{"refused", func(s *sim.State) { s.Outages[mgs] = sim.Refuse }, nil, snapshot.ConnectionRefused, "988"},
		{"no link", func(s *sim.State) { s.LinkDown = true }, nil, snapshot.LNetNotReady, "no route"},
		{"port taken", func(s *sim.State) { s.PortTaken = true }, nil, snapshot.LNetNotReady, "taken by"},
		{"no modules", func(s *sim.State) { s.NoModules = true }, nil, snapshot.LNetNotReady, "no modules"},
		{"wrong name", func(s *sim.State) { s.Absent = []string{"a"} }, func(s *v1.FileSystemSpec) { s.Source += "/x" }, snapshot.FileSystemNotFound, "named a"},
		{"no directory", func(s *sim.State) { s.Absent = []string{"a/x"} }, func(s *v1.FileSystemSpec) { s.Source += "/x" }, snapshot.SubdirectoryNotFound, "directory x"},
		{"DNS down", func(s *sim.State) { s.DNSDown = true }, func(s *v1.FileSystemSpec) { s.Source = "mgs1:/a" }, snapshot.NameNotResolved, "mgs1"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				fs := fileSystem("a", mgs)
				if tt.edit != nil {
					tt.edit(&fs.Spec)
				}
				r.change(tt.cause)
				r.start(false)
				r.configure(fs)
				r.wantContains(r.awaitReason(5*time.Second, "a", tt.reason).Message, tt.names)
				r.keeps(3*time.Minute, "the reason stands", func(n *snapshot.Node) bool { return n.Mounts.Reason == tt.reason })
				r.change(func(s *sim.State) {
					*s = sim.State{Modules: s.Modules, Started: s.Started, Interfaces: s.Interfaces, Directories: s.Directories}
				})
				r.await(90*time.Second, "it mounts", ready)
			})
		})
	}
}

func TestOutageOfFourFileSystemsIsFoundAndHealedInSeconds(t *testing.T) {
	for offset := range 8 {
		withRig(t, func(r *rig) {
			var all []v1.LustreFileSystem
			for i := range 4 {
				all = append(all, fileSystem(fmt.Sprint("fs", i), mgs))
			}
			r.serve(all...)
			time.Sleep(time.Minute + time.Duration(offset)*700*time.Millisecond)
			r.outage(mgs, sim.Blackhole)
			for _, fs := range all {
				r.awaitReason(10*time.Second, fs.Name, snapshot.ServerUnreachable)
			}
			r.keeps(100*time.Second, "it stays not ready", notReady)
			r.outage(mgs, "")
			r.await(7*time.Second, "it is back before Lustre's own timer", ready)
		})
	}
}

func TestDeadFileSystemHoldsUpNoOther(t *testing.T) {
	withRig(t, func(r *rig) {
		r.outage(mgs, sim.Blackhole)
		r.start(false)
		r.configure(fileSystem("a", mgs), fileSystem("b", otherMGS), fileSystem("c", "10.0.0.256"))
		r.awaitReason(time.Second, "b", snapshot.Mounted)
		r.awaitReason(0, "c", snapshot.InvalidConfig)
		r.keeps(5*time.Minute, "b stays ready", func(n *snapshot.Node) bool { return n.FileSystem("b").Ready })
	})
}

func TestFailoverPartnerIsUsedWhenTheFirstServerIsDead(t *testing.T) {
	withRig(t, func(r *rig) {
		r.outage(mgs, sim.Blackhole)
		r.serve(fileSystem("a", mgs+"@tcp:"+otherMGS))
	})
}

func TestShareOfLostOSTsDecides(t *testing.T) {
	withRig(t, func(r *rig) {
		r.change(func(s *sim.State) { s.OSS = oss })
		r.serve(fileSystem("a", mgs), fileSystem("b", mgs, func(s *v1.FileSystemSpec) { s.MaxLostOSTPercent = new(int32(50)) }))
		r.hold("b", "trainer")
		r.outage(oss, sim.Blackhole)
		r.wantContains(r.awaitReason(10*time.Second, "a", snapshot.TargetsUnavailable).Message, "a-OST0001")
		r.wantContains(r.awaitImpairment(0, "b", snapshot.OSTsLost), "b-OST0001")
		r.await(time.Minute, "the blocked task is named", func(n *snapshot.Node) bool {
			return len(n.BlockedTasks) == 1 && n.BlockedTasks[0].Command == "trainer"
		})
	})
}

func TestRestartNeitherFlapsNorHeals(t *testing.T) {
	withRig(t, func(r *rig) {
		r.change(func(s *sim.State) { s.OSS = oss })
		r.serve(fileSystem("a", mgs))
		r.start(false)
		r.keeps(20*time.Second, "a healthy node stays ready", ready)
		r.outage(oss, sim.Blackhole)
		r.await(10*time.Second, "the loss is found", notReady)
		// The imports are still FULL and a lookup passes, so only the agent's memory knows.
		r.start(false)
		r.keeps(20*time.Second, "a sick node stays sick", notReady)
		r.await(0, "it has reported", func(n *snapshot.Node) bool { return n.Settled })
	})
}

func TestEvictionAndFullTargetDegrade(t *testing.T) {
	withRig(t, func(r *rig) {
		r.serve(fileSystem("a", mgs))
		r.change(func(s *sim.State) { s.FullTargets = []string{"a-OST0001"} })
		r.wantContains(r.awaitImpairment(time.Minute, "a", snapshot.TargetFull), "a-OST0001")
		r.outage(mgs, sim.Blackhole)
		time.Sleep(5 * time.Minute)
		r.outage(mgs, "")
		r.wantContains(r.awaitImpairment(10*time.Second, "a", snapshot.Evicted), "a-MDT0000")
	})
}

func TestNodeSendsAtMostOneProbeASecond(t *testing.T) {
	withRig(t, func(r *rig) {
		r.change(func(s *sim.State) { s.OSTs = 20 })
		var all []v1.LustreFileSystem
		for i := range 10 {
			all = append(all, fileSystem(fmt.Sprint("fs", i), fmt.Sprint("192.0.2.", 10+i)))
		}
		r.serve(all...)
		r.change(func(s *sim.State) { s.Probes, s.Outages["192.0.2.10"] = 0, sim.Blackhole })
		time.Sleep(200 * time.Second)
		r.change(func(s *sim.State) {
			if s.Probes > 201 || s.Probes < 100 {
				t.Errorf("%d probes in 200 s; want a busy node to use its one a second, and no more", s.Probes)
			}
		})
	})
}

func TestMountWithADeadOSTIsNeverReady(t *testing.T) {
	withRig(t, func(r *rig) {
		r.change(func(s *sim.State) { s.OSS, s.Outages[oss] = oss, sim.Blackhole })
		r.start(false)
		r.configure(fileSystem("a", mgs))
		r.keeps(20*time.Second, "it is not ready", notReady)
		r.awaitReason(0, "a", snapshot.TargetsUnavailable)
	})
}

func TestAnAddressThatChangesDuringAMountIsFollowed(t *testing.T) {
	withRig(t, func(r *rig) {
		r.start(false)
		r.configure(fileSystem("a", mgs))
		for deadline := time.Now().Add(time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
			if n := r.agent.Snapshot(); n != nil && n.FileSystem("a") != nil && n.FileSystem("a").Counters.MountAttempts > 0 {
				break
			}
		}
		r.change(func(s *sim.State) { s.Address = netip.MustParsePrefix("192.0.2.200/24") })
		if id := r.mountID(root("a")); id != 0 {
			t.Fatal("the mount was over before the address changed")
		}
		r.awaitReason(20*time.Second, "a", snapshot.Mounted)
	})
}
