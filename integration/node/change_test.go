//go:build lustre

package node

import (
	"strings"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/rig"
)

func TestChangesSpareWhatWorks(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		// The test reaches the agent through the first NIC, so Lustre gets the second.
		c := newClient(t, version, lab.NIC{Network: 1}, lab.NIC{})
		root := rig.MountRoot("scratch")
		updated := rig.FileSystem("scratch", "updated", func(fs *snapshot.FileSystem) bool { return fs.Updated })
		c.Configure(rig.FileSystemYAML("scratch", testfs))
		c.Start()
		c.Await(rig.Ready)

		c.step("a mistyped address disturbs nothing", func(_ *testing.T, c client) {
			unchanged := c.pin("scratch")
			c.Configure(rig.FileSystemYAML("scratch", source(absentAddr, "testfs")))
			c.Await(rig.Degraded("scratch", snapshot.ChangeFailed), rig.Says(absentAddr.String()))
			c.Keeps(5*time.Second, rig.Ready, rig.Working("scratch"))
			c.Configure(rig.FileSystemYAML("scratch", testfs))
			c.Await(updated, rig.Ready)
			unchanged()
		})
		c.step("new options do not flap under a writer and a loop device", func(t *testing.T, c client) {
			before := c.mountLine("scratch")
			device := c.sh("modprobe loop; truncate -s 1M %s/image; losetup -f --show %[1]s/image", c.dir("scratch"))
			finish := c.startWriter("scratch")
			c.Configure(rig.FileSystemYAML("scratch", testfs, "mountOptions: [noatime]"))
			state := c.Await(updated, rig.Degraded("scratch", snapshot.RemountPending))
			rig.WantText(t, c.sh("grep ' %s ' /proc/self/mountinfo", state.FileSystem("scratch").VolumePath), "noatime")
			finish()
			c.Keeps(20*time.Second, rig.Ready, rig.Working("scratch"))
			if after := c.mountLine("scratch"); after != before {
				t.Errorf("under the loop device, the mount changed from\n%s\nto\n%s", before, after)
			}

			c.sh("losetup -d %s", device)
			c.guest.Await(t, "grep ' - lustre ' /proc/self/mountinfo >/tmp/mounts; test $(wc -l </tmp/mounts) = 1 && grep ' %s .*noatime' /tmp/mounts", root)
			c.awaitSuperblocks(1)
			c.Await(updated, rig.Working("scratch"))
		})
		c.step("a mount that umount -f broke through a bind is made afresh", func(t *testing.T, c client) {
			intact := c.store("scratch")
			uuid := c.sh("cat /sys/fs/lustre/llite/*/uuid")
			c.sh("mkdir -p /srv/pod; mount --bind %s /srv/pod; umount -f /srv/pod", c.dir("scratch"))
			c.guest.Await(t, "! grep -q %s /sys/fs/lustre/llite/*/uuid && test -d %s", uuid, c.dir("scratch"))
			c.Await(rig.Working("scratch"))
			// The first look at the file meets the dead mount's lock, and the test's server then gives a size of 0.
			c.sh("stat %s/synced", c.dir("scratch"))
			intact()
		})
		c.step("unwritten data outlasts a new address, and is then saved or its loss is told", func(t *testing.T, c client) {
			c.awaitSuperblocks(1)
			unchanged := c.pin("scratch")
			file := c.dir("scratch") + "/dirty"
			old := c.guest.NICs[1].Addr
			moved := lab.Address(0, int(old.As4()[3])+128)
			c.dirty(file)
			c.sh("ip addr del %s/24 dev eth1; ip addr add %s/24 dev eth1", old, moved)
			c.Await(rig.Says(moved.String()))
			c.Keeps(20*time.Second, rig.FileSystem("scratch", "mounted", func(fs *snapshot.FileSystem) bool { return fs.Mounted }))
			c.sh("ip addr del %s/24 dev eth1; ip addr add %s/24 dev eth1", moved, old)
			c.Await(rig.Ready)
			unchanged()
			if strings.HasPrefix(version, "2.15") || c.sh("dmesg | grep -c 'dirty page discard' || true") == "0" {
				c.wantSaved(file)
				return
			}
			// A 2.17 client takes so long to reconnect that it is evicted. The loss must then be told.
			c.Await(rig.Degraded("scratch", snapshot.Evicted))
		})
	})
}
