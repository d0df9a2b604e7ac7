package node_test

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/config"
	"github.com/lustre-agent/lustre-agent/agent/sim"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// A look that fails is tried again. A change that fails is an error, and the next teardown finishes the job.
func TestTeardownGetsPastEachCallThatFails(t *testing.T) {
	for call, wantError := range map[sim.Call]bool{
		sim.CallTable: false, sim.CallInstances: false,
		sim.CallHolders: true, sim.CallUnmount: true, sim.CallRelease: true,
		sim.CallObserve: true, sim.CallDeleteInterface: true, sim.CallUnload: true,
	} {
		t.Run(fmt.Sprint(call), func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.start(false)
				routed := v1.LustreClientConfig{ObjectMeta: metav1.ObjectMeta{Name: "routed"}}
				routed.Spec.LNet.Routes = []v1.Route{{Network: "tcp5", Gateway: "192.0.2.9@tcp"}}
				r.agent.SetConfig(config.Set{FileSystems: []v1.LustreFileSystem{fileSystem("a", mgs)}, ClientConfigs: []v1.LustreClientConfig{routed}})
				r.await(5*time.Second, "the node is ready, with its route", func(n *snapshot.Node) bool { return n.Ready && len(n.LNet.Routes) == 1 })
				r.stop()

				r.change(func(s *sim.State) { s.Faults[call] = sim.Fault{Failures: 3} })
				if err := r.newAgent(false).Teardown(r.t.Context()); (err != nil) != wantError {
					t.Errorf("teardown gave %v; want an error: %t", err, wantError)
				}
				r.change(func(s *sim.State) { clear(s.Faults) })
				r.wantTeardownToLeaveNothing()
			})
		})
	}
}
