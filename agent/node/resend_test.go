package node_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/sim"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func TestAShortOutageLosesNoJobsRequest(t *testing.T) {
	for _, tt := range []struct {
		name  string
		setUp func(*rig)
	}{
		{"on the agent's mount", func(r *rig) {
			r.hold("a", "trainer")
		}},
		{"under lockdown", func(r *rig) {
			r.change(func(s *sim.State) { s.Lockdown = true })
			r.hold("a", "trainer")
		}},
		{"on someone else's mount", func(r *rig) {
			r.mountByHand("/srv/x", mgs+"@tcp:/x")
			r.change(func(s *sim.State) { s.Holders["/srv/x"] = "trainer" })
		}},
		{"on a superblock that has lost its mount", func(r *rig) {
			r.change(func(s *sim.State) {
				const notWrittenBackFor = time.Hour
				s.Unwritten[s.Mounts[root("a")].SuperblockID()] = sim.Unwritten{Bytes: 1 << 20, Since: time.Now().Add(notWrittenBackFor)}
				s.Unmount(root("a"))
			})
		}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.change(func(s *sim.State) { s.OSS = oss })
				r.serve(fileSystem("a", mgs))
				tt.setUp(r)
				time.Sleep(time.Minute)

				r.outage(oss, sim.Blackhole)
				r.awaitReason(10*time.Second, "a", snapshot.TargetsUnavailable)
				time.Sleep(5 * time.Second)
				r.outage(oss, "")
				r.await(7*time.Second, "it is back", ready)
				r.keeps(time.Second, "it stays ready", ready)

				r.change(func(s *sim.State) {
					for _, m := range slices.AppendSeq(slices.Clone(s.Detached), maps.Values(s.Mounts)) {
						for _, imp := range m.Imports {
							if imp.RequestLost {
								r.t.Errorf("a request to %s is lost, and nothing will send it again", imp.Target)
							}
						}
					}
				})
			})
		})
	}
}
