package node_test

import (
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/sim"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const tunable = "osc.*.max_rpcs_in_flight"

func tuned(s *v1.FileSystemSpec) { s.Tunables = map[string]string{tunable: "32"} }

func withLocalFlock(s *v1.FileSystemSpec) { s.MountOptions = []string{"localflock"} }

// killAtEachStep does some work again and again, and kills the agent one step later each time, until the work is done first.
func killAtEachStep(t *testing.T, prepare, work, afterKill func(*rig)) {
	for step, died := 0, true; died; step++ {
		t.Run(fmt.Sprint("step ", step), func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.log = slog.DiscardHandler
				prepare(r)
				hasDied := r.killAfter(step)
				work(r)
				time.Sleep(time.Second)
				synctest.Wait()
				died = hasDied()
				if died {
					afterKill(r)
				} else if step < 20 {
					t.Errorf("the work took only %d steps", step)
				}
			})
		})
	}
}

func (r *rig) wantTeardownToLeaveNothing() {
	r.stop()
	r.check(r.newAgent(false).Teardown(r.t.Context()))
	r.wantUntouched()
}

func TestAgentKilledDuringAStartLeavesNothingWithoutAnOwner(t *testing.T) {
	killAtEachStep(t,
		func(r *rig) { r.start(false) },
		func(r *rig) { r.configure(fileSystem("a", mgs), fileSystem("b", otherMGS)) },
		(*rig).wantTeardownToLeaveNothing)
}

func TestAgentKilledWhileTuningKnowsTheValueToPutBack(t *testing.T) {
	killAtEachStep(t,
		func(r *rig) { r.start(false) },
		func(r *rig) { r.configure(fileSystem("a", mgs, tuned)) },
		func(r *rig) {
			r.serve(fileSystem("a", mgs))
			r.change(func(s *sim.State) {
				if value, written := s.Mounts[root("a")].Tunables[tunable]; written && value != "8" {
					r.t.Errorf("%s stays %s; want the default back", tunable, value)
				}
			})
		})
}

func TestAgentKilledDuringAnEditFinishesIt(t *testing.T) {
	edited := fileSystem("a", mgs, withLocalFlock)
	killAtEachStep(t,
		func(r *rig) { r.serve(fileSystem("a", mgs)) },
		func(r *rig) { r.configure(edited) },
		func(r *rig) {
			r.start(false)
			r.configure(edited)
			r.keeps(20*time.Second, "the node stays ready", ready)
			r.await(0, "the edit is in force at mountRoot", func(n *snapshot.Node) bool {
				fs := n.FileSystem("a")
				return fs.Updated && fs.VolumePath == "" && !fs.Adopted && slices.Contains(fs.Options, "localflock")
			})
			r.wantTeardownToLeaveNothing()
		})
}
