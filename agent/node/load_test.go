package node_test

import (
	"fmt"
	"testing"
	"time"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/sim"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// requestsIn counts all that the servers get from the node, the connects and disconnects of woken imports too.
func (r *rig) requestsIn(d time.Duration) (requests int) {
	r.change(func(s *sim.State) { requests = -s.Probes - s.Connects })
	time.Sleep(d)
	r.change(func(s *sim.State) { requests += s.Probes + s.Connects })
	return requests
}

func TestChecking500IdleOSTsCostsNoMoreThanPingsAlone(t *testing.T) {
	// An agent that only pings the servers, every 3 s, and checks no idle target, sends this many.
	const before = 0.687
	const watched = 20 * time.Minute
	withRig(t, func(r *rig) {
		r.change(func(s *sim.State) { s.OSTs, s.ObjectServers = 500, 100 })
		r.serve(fileSystem("a", mgs))
		time.Sleep(5 * time.Minute)
		rate := float64(r.requestsIn(watched)) / watched.Seconds()
		t.Logf("%.3f requests a second from a node, so %.0f from %d", rate, rate*fleetNodes, fleetNodes)
		if rate > before {
			t.Errorf("want at most %.3f", before)
		}
	})
}

func TestManyMountsOfOneFileSystemRecoverTogether(t *testing.T) {
	recovery := func(mounts int, outage time.Duration) (took time.Duration) {
		withRig(t, func(r *rig) {
			var all []v1.LustreFileSystem
			for i := range mounts {
				all = append(all, fileSystem(fmt.Sprint("fs", i), mgs, func(s *v1.FileSystemSpec) { s.Source = mgs + "@tcp:/shared" }))
			}
			r.serve(all...)
			time.Sleep(time.Minute)
			r.outage(mgs, sim.Blackhole)
			r.await(8*time.Second, "the loss is found", notReady)
			time.Sleep(outage)
			r.outage(mgs, "")
			healed := time.Now()
			r.await(time.Minute, "all are ready", ready)
			took = time.Since(healed)
		})
		return took
	}
	for _, outage := range []time.Duration{5 * time.Second, 70 * time.Second} {
		if one, many := recovery(1, outage), recovery(33, outage); many > one+time.Second {
			t.Errorf("after %v, 33 mounts took %v of simulated time; want about the %v of one", outage, many, one)
		}
	}
}

func TestALostServerBehindARouterIsNotFlooded(t *testing.T) {
	withRig(t, func(r *rig) {
		routed := fileSystem("a", mgs, func(s *v1.FileSystemSpec) { s.Source = mgs + "@o2ib:/a" })
		s := &script{rig: r, fileSystems: map[string]v1.LustreFileSystem{"a": routed}}
		s.start(false)
		s.run(`client {"lnet": {"networks": [{"name": "tcp"}], "routes": [{"network": "o2ib", "gateway": "192.0.2.50@tcp"}]}}`)
		r.await(5*time.Second, "the node is ready", ready)
		time.Sleep(time.Minute)
		r.outage(mgs, sim.Blackhole)
		r.awaitReason(15*time.Second, "a", snapshot.ServerUnreachable)
		time.Sleep(time.Minute)
		if requests := r.requestsIn(10 * time.Minute); requests > 20 {
			t.Errorf("%d requests in 10 minutes; want one every 30 s at most", requests)
		}
		r.outage(mgs, "")
		r.await(40*time.Second, "its return is found", ready)
	})
}
