//go:build lustre

package node

import (
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/rig"
)

func TestPolicyWithoutTheContainerType(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		c := bootClient(t, lab.GuestOptions{Lustre: version, Profile: lab.NoContainerType})
		c.Configure(rig.FileSystemYAML("scratch", testfs))
		c.Apply(0)
		c.want("context=system_u:object_r:nfs_t:s0", "findmnt -no OPTIONS %s | tr , '\n' | grep -E 'context|seclabel'", rig.MountRoot("scratch"))
		c.store("scratch")()
	})
}

// The modules are loaded as KMM loads them, so LNet takes the overlay's link.
func TestStrayInterface(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		c := bootClient(t, lab.GuestOptions{Lustre: version, Profile: lab.RHCOS})
		c.sh("modprobe lustre")
		stray, right := c.nids(), c.guest.Addr().String()+"@tcp"
		if stray == right {
			t.Fatalf("LNet chose %s by itself, so nothing is proved", right)
		}
		scratch := rig.FileSystemYAML("scratch", testfs)
		c.Configure(scratch)
		c.Start()

		c.step("it is named and left alone", func(t *testing.T, c client) {
			state := c.Await(rig.Says("lnet.networks=tcp("+lab.OverlayBridge+")"), rig.Says(stray+" on "+lab.OverlayLink))
			rig.WantText(t, c.nids(), stray)
			t.Log(rig.Describe(state))
		})
		c.step("it is replaced when the site asks", func(_ *testing.T, c client) {
			c.Configure(scratch, rig.ClientConfigYAML("lnet: {replaceStrayInterfaces: true}"))
			c.Await(rig.Ready, rig.Condition{Text: "one interface", Holds: func(n *snapshot.Node) bool {
				return len(n.LNet.Interfaces) == 1 && len(n.LNet.Degraded) == 0
			}})
			c.wantNIDs(right)
			c.store("scratch")()
		})
	})
}
