package node_test

import (
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/config"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/node"
	"github.com/lustre-agent/lustre-agent/agent/sim"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func (r *rig) hold(name, command string) {
	r.change(func(s *sim.State) { s.Holders[root(name)] = command })
}

func (r *rig) mountByHand(path, source string, options ...string) {
	parsed, err := nid.ParseSource(source)
	if err != nil {
		r.t.Fatal(err)
	}
	r.change(func(s *sim.State) { s.Mount(path, parsed, false, options...) })
}

func (r *rig) awaitGone(name string) {
	r.t.Helper()
	r.await(20*time.Second, name+" has left", func(n *snapshot.Node) bool { return n.FileSystem(name) == nil })
}

func (r *rig) wantContains(text, part string) {
	r.t.Helper()
	if !strings.Contains(text, part) {
		r.t.Errorf("%q does not name %q", text, part)
	}
}

func (r *rig) wantUntouched() {
	r.t.Helper()
	r.change(func(s *sim.State) {
		if len(s.Modules)+len(s.Mounts)+len(s.Directories)+len(s.Interfaces) > 0 || s.Started {
			r.t.Errorf("the node is not as it was found: %+v", s)
		}
	})
}

func TestRemovalWaitsForTheHolderAndNamesIt(t *testing.T) {
	withRig(t, func(r *rig) {
		r.serve(fileSystem("a", mgs))
		r.hold("a", "trainer")
		r.configure()
		r.await(5*time.Second, "the holder is named", func(n *snapshot.Node) bool { return strings.Contains(n.FileSystem("a").Message, "trainer") })
		r.keeps(time.Minute, "it stays", func(n *snapshot.Node) bool { return n.FileSystem("a").Mounted })
		r.hold("a", "")
		r.awaitGone("a")
		time.Sleep(time.Second)
		r.change(func(s *sim.State) {
			if len(s.Mounts)+len(s.Directories) > 0 {
				t.Errorf("left behind: %v, %v", s.Mounts, s.Directories)
			}
		})
	})
}

func TestMountRemovedByHandComesBack(t *testing.T) {
	withRig(t, func(r *rig) {
		r.serve(fileSystem("a", mgs))
		first := r.mountID(root("a"))
		r.change(func(s *sim.State) { delete(s.Mounts, root("a")) })
		r.await(5*time.Second, "it is back", func(n *snapshot.Node) bool { return n.Ready && r.mountID(root("a")) > first })
	})
}

func TestNoNewsIsNotRemoval(t *testing.T) {
	withRig(t, func(r *rig) {
		r.serve(fileSystem("a", mgs))
		first := r.mountID(root("a"))
		stays := func(n *snapshot.Node) bool { return n.Ready && r.mountID(root("a")) == first }
		for what, set := range map[string]config.Set{
			"an unreadable file":  {Incomplete: true},
			"an invalid edit":     {FileSystems: []v1.LustreFileSystem{fileSystem("a", "10.0.0.256")}},
			"a system mountRoot":  {FileSystems: []v1.LustreFileSystem{fileSystem("a", mgs, func(s *v1.FileSystemSpec) { s.MountRoot = "/etc" })}},
			"another file system": {FileSystems: []v1.LustreFileSystem{fileSystem("a", mgs, func(s *v1.FileSystemSpec) { s.Source += "/sub" })}},
		} {
			r.agent.SetConfig(set)
			r.keeps(10*time.Second, "it stays after "+what, stays)
		}
		r.start(false)
		r.keeps(time.Minute, "it stays after a restart with no configuration", stays)
		r.change((*sim.State).Reboot)
		r.start(false)
		r.await(10*time.Second, "the last good configuration is mounted after a boot", ready)
	})
}

func TestOthersMountsAreAdoptedOrWatchedAndNeverUndone(t *testing.T) {
	withRig(t, func(r *rig) {
		r.serve(fileSystem("first", mgs))
		r.mountByHand(root("a"), mgs+"@tcp:/a", "noflock")
		r.mountByHand(root("b"), otherMGS+"@tcp:/other")
		r.mountByHand("/srv/x", mgs+"@tcp:/x")
		r.configure(fileSystem("a", "mgs1", func(s *v1.FileSystemSpec) { s.MountOptions = []string{"flock"} }), fileSystem("b", mgs))
		r.awaitReason(5*time.Second, "b", snapshot.MountPointBusy)
		r.wantContains(r.awaitImpairment(10*time.Second, "a", snapshot.OptionsDiffer), "flock")
		r.await(10*time.Second, "the stranger is watched", func(n *snapshot.Node) bool {
			return slices.ContainsFunc(n.Foreign, func(fs snapshot.FileSystem) bool { return fs.Name == "/srv/x" && fs.Ready })
		})
		r.configure()
		r.awaitGone("a")
		r.stop()
		if err := r.newAgent(false).Teardown(r.t.Context()); err == nil {
			t.Error("teardown took the modules from under someone's mounts")
		}
		if got := []int{r.mountID(root("a")), r.mountID(root("b")), r.mountID("/srv/x")}; !slices.Equal(got, []int{2, 3, 4}) {
			t.Errorf("mount IDs are %v; want the three that were made by hand", got)
		}
	})
}

func TestMountRootThatLeadsIntoTheSystemIsRefused(t *testing.T) {
	withRig(t, func(r *rig) {
		r.change(func(s *sim.State) { s.Symlinks[root("a")], s.Symlinks[root("c")] = "/etc/x", root("b")+"/c" })
		b := fileSystem("b", mgs, func(s *v1.FileSystemSpec) { s.OnDemand = true })
		r.serve(b)
		r.configure(fileSystem("a", mgs), b, fileSystem("c", mgs))
		r.wantContains(r.awaitReason(5*time.Second, "a", snapshot.MountPointBusy).Message, "/etc/x")
		r.wantContains(r.awaitReason(5*time.Second, "c", snapshot.MountPointBusy).Message, "overlaps")
	})
}

func TestMaintenanceUnmountsAndKeepsTheNodeReady(t *testing.T) {
	withRig(t, func(r *rig) {
		r.serve(fileSystem("a", mgs))
		r.configure(fileSystem("a", mgs, func(s *v1.FileSystemSpec) { s.Maintenance = true }))
		r.await(10*time.Second, "it is unmounted", func(n *snapshot.Node) bool { return n.Ready && !n.FileSystem("a").Mounted })
		r.awaitReason(0, "a", snapshot.Maintenance)
		r.configure(fileSystem("a", mgs))
		r.awaitReason(5*time.Second, "a", snapshot.Mounted)
	})
}

func TestPodsDriveOnDemandAndReadOnlyMountsAndOutliveTheResource(t *testing.T) {
	withRig(t, func(r *rig) {
		r.serve(fileSystem("a", mgs, func(s *v1.FileSystemSpec) { s.OnDemand = true }))
		r.awaitReason(0, "a", snapshot.Idle)
		r.agent.SetUses([]node.Use{{FileSystem: "a", ReadOnly: true, Pod: "ns/p"}})
		n := r.await(5*time.Second, "both mounts work", func(n *snapshot.Node) bool { return n.FileSystem("a").Ready && n.FileSystem("a").ReadOnlyPath != "" })
		r.change(func(s *sim.State) {
			if !s.Mounts[n.FileSystem("a").ReadOnlyPath].ReadOnly {
				t.Error("the read-only mount can be written")
			}
		})
		r.configure()
		r.keeps(2*time.Minute, "the deleted resource is served", func(n *snapshot.Node) bool {
			_, known := r.agent.Resource("a")
			return known && n.FileSystem("a").Ready
		})
		r.agent.SetUses(nil)
		r.awaitGone("a")
	})
}

func TestChangedAddressIsFollowedOnlyOnceTheMountIsUnused(t *testing.T) {
	withRig(t, func(r *rig) {
		r.serve(fileSystem("a", mgs))
		first := r.mountID(root("a"))
		r.hold("a", "trainer")
		r.change(func(s *sim.State) { s.Address = netip.MustParsePrefix("192.0.2.101/24") })
		r.await(2*time.Second, "it is reported", func(n *snapshot.Node) bool { return n.LNet.Reason == snapshot.AddressChanged })
		r.keeps(time.Minute, "the mount stays", func(*snapshot.Node) bool { return r.mountID(root("a")) == first })
		r.hold("a", "")
		r.await(30*time.Second, "it is followed", func(n *snapshot.Node) bool { return n.Ready && n.LNet.Interfaces[0].NID == "192.0.2.101@tcp" })
	})
}

func TestTunablesAreAppliedCorrectedAndPutBack(t *testing.T) {
	const name = "osc.*.max_rpcs_in_flight"
	withRig(t, func(r *rig) {
		value := func() (value string) {
			r.change(func(s *sim.State) { value = s.Mounts[root("a")].Tunables[name] })
			return value
		}
		r.serve(fileSystem("a", mgs, func(s *v1.FileSystemSpec) { s.Tunables = map[string]string{name: "32", "osc.*.max_rcps": "1"} }))
		if value() != "32" {
			t.Errorf("ready with %s=%s", name, value())
		}
		r.wantContains(r.awaitImpairment(0, "a", snapshot.TunableNotApplied), "max_rcps")
		r.change(func(s *sim.State) { s.Mounts[root("a")].Tunables[name] = "4" })
		r.await(30*time.Second, "the drift is corrected", func(n *snapshot.Node) bool {
			return value() == "32" && n.FileSystem("a").Counters.DriftCorrections == 1
		})
		r.configure(fileSystem("a", mgs))
		r.await(5*time.Second, "the default is back", func(*snapshot.Node) bool { return value() == "8" })
	})
}

func TestObserveOnlyChangesNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.start(true)
		r.configure(fileSystem("a", mgs))
		r.keeps(time.Minute, "it is not ready", notReady)
		r.wantUntouched()
		for _, dir := range []string{r.dirs.Lasting, r.dirs.Run} {
			if _, err := os.Stat(dir); err == nil {
				t.Errorf("%s was made", dir)
			}
		}
	})
}

func TestSecondAgentWaitsForTheFirst(t *testing.T) {
	withRig(t, func(r *rig) {
		r.serve(fileSystem("a", mgs))
		stopFirst := r.stop
		r.stop = func() {}
		r.start(false)
		stopSecond := r.stop
		r.configure()
		time.Sleep(time.Minute)
		if r.agent.Snapshot() != nil || r.mountID(root("a")) == 0 {
			t.Error("the second agent acted beside the first")
		}
		stopFirst()
		r.stop = stopSecond
		r.awaitGone("a")
	})
}

func TestDamagedRecordsCostOwnershipAndNothingElse(t *testing.T) {
	withRig(t, func(r *rig) {
		r.serve(fileSystem("a", mgs))
		r.stop()
		for _, path := range r.dirs.Records() {
			if err := os.WriteFile(path, []byte(`{"version":1,"da`), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		r.serve(fileSystem("a", mgs))
		if n := r.agent.Snapshot(); len(n.Problems) != 2 || !n.FileSystem("a").Adopted || r.mountID(root("a")) != 1 {
			t.Errorf("got %+v; want two problems and the same mount, adopted", n)
		}
	})
}
