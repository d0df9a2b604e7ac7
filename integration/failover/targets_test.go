//go:build lustre

package failover

import (
	"fmt"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/rig"
)

func (s scene) deactivatedOST() {
	s.begin(primaryOnA...)
	const setActive = "echo %d | tee /sys/fs/lustre/osc/*-OST0002-*/active"
	for _, c := range []client{s.idle, s.busy} {
		c.sh(setActive, 0)
		c.Await(degraded(snapshot.TargetsDeactivated, "OST0002"))
		c.sh(setActive, 1)
		c.Await(notDegraded(snapshot.TargetsDeactivated))
	}
}

func (s scene) eviction() {
	s.begin(primaryOnA...)
	for _, device := range []string{"mdt.*-MDT0000", "obdfilter.*-OST0000"} {
		before := s.busy.Await().FileSystem(ha).Counters.Evictions
		s.pair.A.Sh(s.t, "lctl set_param '%s.evict_client=nid:%s'", device, lab.NID(s.busy.guest.Addr()))
		s.busy.Await(rig.FileSystem(ha, "evicted from "+device, func(fs *snapshot.FileSystem) bool {
			return fs.Counters.Evictions > before
		}), degraded(snapshot.Evicted))
		s.busyWriter.Await(s.t)
	}
}

func (s scene) fullOST() {
	s.begin(primaryOnA...)
	filler := rig.PlaceFile(s.t, s.busy.guest.Guest, rig.MountRoot(ha)+"/filler", "OST0002")
	s.busy.sh("dd if=/dev/zero of=%s bs=1M count=64 conv=fsync", filler)
	// The server would otherwise panic, on finding that it has promised a client more than the OST now holds.
	s.pair.A.Sh(s.t, "lctl set_param obdfilter.*-OST0002.grant_check_threshold=1")
	dataset := s.pair.Dataset("OST0002")
	s.t.Cleanup(func() { s.pair.A.Sh(s.t, "zfs set quota=none %s", dataset) })
	s.pair.A.Await(s.t, "zfs set quota=$(($(zfs get -Hpo value used %[1]s) + 262144)) %[1]s", dataset)
	s.busy.Await(degraded(snapshot.TargetFull, "OST0002"))

	s.busy.sh("rm %s", filler)
	s.busy.Await(notDegraded(snapshot.TargetFull))
}

// subdirectories mounts the kinds of directory that the in-memory server cannot have.
func (s scene) subdirectories() {
	s.begin(primaryOnA...)
	s.busy.sh(`cd %s
lfs mkdir -i 1 remote
lfs mkdir -c 2 striped
lfs mkdir -i 0 full
ln -s remote link
chown 1500 full
lfs project -s -p 7 full
lfs setquota -p 7 -B 10M .`, rig.MountRoot(ha))
	const overfill = "setpriv --reuid 1500 dd if=/dev/zero of=%s/full/data bs=1M count=40 oflag=sync 2>&1 || true"
	rig.WantText(s.t, s.busy.sh(overfill, rig.MountRoot(ha)), "Disk quota exceeded")

	resources := []string{s.resource(ha, ""), s.resource("link", "/link", "required: false")}
	want := []rig.Condition{
		rig.Ready, notDegraded(snapshot.TargetFull),
		rig.Failing("link", snapshot.MountFailed, snapshot.SubdirectoryNotFound),
	}
	for _, name := range []string{"remote", "striped", "full"} {
		resources = append(resources, s.resource(name, "/"+name))
		want = append(want, rig.FileSystem(name, "working, with its space known", func(fs *snapshot.FileSystem) bool {
			return fs.Ready && fs.Capacity != nil
		}))
	}
	clients := []client{s.idle, s.busy}
	for _, c := range clients {
		c.Configure(resources...)
	}
	for _, c := range clients {
		s.t.Log(rig.Describe(c.Await(want...)))
		s.backToOneMount(c)
	}
}

func (s scene) backToOneMount(c client) {
	s.t.Helper()
	c.Configure(s.resource(ha, ""))
	c.Await(fileSystems(1), rig.Ready)
}

func fileSystems(count int) rig.Condition {
	return rig.Condition{
		Text:  fmt.Sprint(count, " file systems"),
		Holds: func(n *snapshot.Node) bool { return len(n.FileSystems) == count },
	}
}
