package node_test

import (
	"flag"
	"fmt"
	"log/slog"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/sim"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

var crowdNodes = flag.Int("crowd", 100, "how many nodes of a fleet of 5,000 TestACrowdTakesTurns runs")

const fleetNodes = 5000

// crowd is a sample of a fleet whose nodes share one server.
type crowd []*rig

// peaks are the most that the server got in one second, scaled up to the fleet.
type peaks struct {
	mounts, probes int
	took           time.Duration
}

func (c crowd) sent() (mounts, probes int) {
	for _, r := range c {
		r.change(func(s *sim.State) { mounts, probes = mounts+s.LastID, probes+s.Probes })
	}
	return mounts, probes
}

// peaksUntilReady does something to every node at the same instant, and watches the server until all are ready.
func (c crowd) peaksUntilReady(t *testing.T, do func(*rig)) (p peaks) {
	mounts, probes := c.sent()
	for _, r := range c {
		do(r)
	}
	for waiting := true; waiting; p.took += time.Second {
		time.Sleep(time.Second)
		synctest.Wait()
		nowMounts, nowProbes := c.sent()
		p.mounts, p.probes = max(p.mounts, (nowMounts-mounts)*fleetNodes/len(c)), max(p.probes, (nowProbes-probes)*fleetNodes/len(c))
		mounts, probes, waiting = nowMounts, nowProbes, false
		for _, r := range c {
			waiting = waiting || !r.agent.Snapshot().Ready
		}
		if p.took > 2*time.Minute {
			t.Fatal("some nodes never got their turn")
		}
	}
	return p
}

func (c crowd) loseServer() {
	for _, r := range c {
		r.outage(mgs, sim.Blackhole)
	}
}

func runCrowd(t *testing.T, told plan.Crowd) map[string]peaks {
	results := map[string]peaks{}
	withRig(t, func(first *rig) {
		c := make(crowd, *crowdNodes)
		for i := range c {
			dir := filepath.Join(first.dirs.Run, fmt.Sprint(i))
			c[i] = &rig{t: first.t, sim: sim.InMemory(), stop: func() {}, dirs: state.Dirs{Lasting: dir, Run: dir}, log: slog.DiscardHandler}
			c[i].name = fmt.Sprint("node-", i)
			defer func() { c[i].stop() }()
		}
		boot := func(r *rig) {
			r.stop()
			r.change((*sim.State).Reboot)
			r.start(false)
			r.agent.SetCrowds(map[string]plan.Crowd{"a": told})
			r.configure(fileSystem("a", mgs))
		}
		heal := func(r *rig) { r.outage(mgs, "") }
		results["all start"] = c.peaksUntilReady(first.t, boot)

		c.loseServer()
		time.Sleep(45 * time.Second)
		results["the server returns to mounts"] = c.peaksUntilReady(first.t, heal)

		c.loseServer()
		for _, r := range c {
			boot(r)
		}
		time.Sleep(20 * time.Second)
		results["the server returns to bare nodes"] = c.peaksUntilReady(first.t, heal)
	})
	return results
}

// TestACrowdTakesTurns has the agents know of the crowd, beside the same agents alone. Time is simulated.
func TestACrowdTakesTurns(t *testing.T) {
	alone := runCrowd(t, 0)
	for phase, got := range runCrowd(t, fleetNodes) {
		t.Logf("%s: %d mounts and %d probes a second, ready in %v; without turns %d, %d and %v",
			phase, got.mounts, got.probes, got.took, alone[phase].mounts, alone[phase].probes, alone[phase].took)
		if got.took <= alone[phase].took || got.took > 45*time.Second {
			t.Errorf("%s took %v; want it spread over more than %v, and done in 45 s", phase, got.took, alone[phase].took)
		}
		// A small sample's busiest second is far above the mean.
		if got.mounts > alone[phase].mounts/3 || got.mounts > 0 && got.probes >= alone[phase].probes {
			t.Errorf("%s: %+v; want it well below %+v", phase, got, alone[phase])
		}
	}
}

func TestADeadFileSystemsCrowdHoldsUpNoOther(t *testing.T) {
	withRig(t, func(r *rig) {
		r.outage(otherMGS, sim.Blackhole)
		r.start(false)
		r.agent.SetCrowds(map[string]plan.Crowd{"dead": 1 << 30})
		r.configure(fileSystem("a", mgs), fileSystem("dead", otherMGS))
		r.awaitReason(time.Second, "a", snapshot.Mounted)
		r.awaitReason(70*time.Second, "dead", snapshot.ServerUnreachable)
	})
}
