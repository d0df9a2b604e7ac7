package fleet

import (
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/sim"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/cluster"
)

func startSimulatedNode(t *testing.T, name string) *sim.Node {
	dir := t.TempDir()
	world, err := sim.Open(filepath.Join(dir, "node"))
	check(t, err)
	check(t, world.Change(func(s *sim.State) { s.Outages["10.0.0.77"] = sim.Blackhole }))
	kubeconfig := cluster.WriteKubeconfig(t, agentConfig)
	create(t, newNode(name))
	startProgram(t, exec.Command(build(t, "lustre-agent"), "run", "--simulate-dir", filepath.Join(dir, "node"),
		"--kubeconfig", kubeconfig, "--node-name", name, "--listen", "127.0.0.1:0"))
	return world
}

func TestEditsAndMaintenanceOnSimulatedNodes(t *testing.T) {
	fs := create(t, newFileSystem("scratch"))
	busy, free := startSimulatedNode(t, "busy"), startSimulatedNode(t, "free")
	startController(t, 100*time.Millisecond, time.Hour)
	awaitCounts(t, fs, 2, 2)
	check(t, busy.Change(func(s *sim.State) { s.Holders[fs.Root()] = "tail" }))

	t.Log("a mistyped address disturbs nothing")
	patch(t, fs, `{"spec":{"mgsNids":"10.0.0.77@tcp"}}`)
	awaitWarning(t, fs, snapshot.ChangeFailed, "ServerUnreachable", "10.0.0.77@tcp")
	awaitScreen(t, "", "scratch: the edit fails with ServerUnreachable on 2 nodes: busy, free")
	awaitCounts(t, fs, 0, 2)
	expectCondition(t, fs.Status.Conditions, v1.ConditionUpdated, snapshot.ChangeFailed, "10.0.0.77@tcp")
	expectCondition(t, fs.Status.Conditions, v1.ConditionReady, snapshot.Mounted)

	t.Log("a good edit reaches new pods on the busy node too")
	patch(t, fs, `{"spec":{"mgsNids":"10.0.0.1@tcp","mountOptions":["noatime"]}}`)
	awaitCounts(t, fs, 2, 2)
	awaitScreen(t, "", "scratch: an old mount is still in use on busy\n      busy: held by tail\n")

	t.Log("a bad tunable is named on the resource that set it")
	patch(t, fs, `{"spec":{"tunables":{"osc.*.active":"0"}}}`)
	config := create(t, &v1.LustreClientConfig{
		ObjectMeta: metav1.ObjectMeta{Name: "all"},
		Spec:       v1.ClientConfigSpec{Tunables: map[string]string{"fail_loc": "1"}},
	})
	awaitWarning(t, fs, snapshot.TunableNotApplied, "osc.*.active=0")
	awaitWarning(t, config, snapshot.TunableNotApplied, "fail_loc=1")

	t.Log("maintenance waits for the holder")
	patch(t, fs, `{"spec":{"maintenance":true}}`)
	awaitCounts(t, fs, 2, 1)
	awaitScreen(t, "", "scratch: still mounted on busy\n      busy: held by tail\n", "do not stop the servers yet")
	check(t, busy.Change(func(s *sim.State) { clear(s.Holders) }))
	awaitScreen(t, "", "scratch: the servers may be stopped")
	for _, world := range []*sim.Node{busy, free} {
		check(t, world.Change(func(s *sim.State) {
			if len(s.Mounts) > 0 {
				t.Errorf("the servers may be stopped, with the mounts %v", s.Mounts)
			}
		}))
	}
	awaitCounts(t, fs, 2, 0)
}
