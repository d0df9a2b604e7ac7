//go:build lustre

package node

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/rig"
)

// carriedBy holds when the data goes over these networks, with or without the warning about that.
func carriedBy(warns bool, networks ...string) rig.Condition {
	return rig.Condition{Text: fmt.Sprintf("data on %v, with a warning: %t", networks, warns), Holds: func(n *snapshot.Node) bool {
		isWarning := func(i snapshot.Impairment) bool { return i.Reason == snapshot.PreferredNetworkUnused }
		return slices.Equal(n.LNet.Carriers, networks) && slices.ContainsFunc(n.LNet.Degraded, isWarning) == warns
	}}
}

// TestPreferredNetwork has a server of its own on tcp and tcp1. The site's first server is only on tcp.
func TestPreferredNetwork(t *testing.T) {
	t.Parallel()
	server := theSite(t).Server(t, lab.ServerOptions{GuestOptions: lab.GuestOptions{Name: "dual", NICs: []lab.NIC{{}, {Network: 1}}}})
	server.Sh(t, "lnetctl lnet configure; lnetctl net add --net tcp1 --if eth1")
	lab.Check(t, server.AddFileSystem(lab.Context(t), "dualfs", 1))
	for _, version := range versions(t) {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			prefersANetwork(newClient(t, version, lab.NIC{}, lab.NIC{Network: 1}), server)
		})
	}
}

func prefersANetwork(c client, server *lab.Server) {
	lab.Check(c.t, c.guest.InstallLustreTools(lab.Context(c.t)))
	found := c.inventory()
	configure := func(preferred bool) {
		networks := fmt.Sprintf("lnet: {networks: [{name: tcp, interfaces: [eth0]}, {name: tcp1, interfaces: [eth1], preferred: %t}]}", preferred)
		c.Configure(rig.FileSystemYAML("dual", server.Source("dualfs")), rig.FileSystemYAML("scratch", testfs), rig.ClientConfigYAML(networks))
	}
	// whileWriting keeps data moving until the agent has judged it.
	whileWriting := func(c client, file string, want rig.Condition) {
		c.sh("systemd-run --quiet --unit=load sh -c 'while dd if=/dev/zero of=%s bs=1M count=16 conv=fsync status=none; do :; done'", file)
		c.Await(want)
		c.sh("systemctl stop load")
	}
	// The counts are lnetctl's and the kernel's, so they owe nothing to the agent's reading of them.
	count := func(c client, script string) int {
		number, err := strconv.Atoi(c.sh("%s", script))
		lab.Check(c.t, err)
		return number
	}
	const (
		messages = "lnetctl net show -v --net %s | sed -n 's/.*send_count: //p' | head -1"
		bytes    = "cat /sys/class/net/%s/statistics/tx_bytes"
	)
	onBoth := rig.MountRoot("dual") + "/" + c.guest.Name
	configure(true)
	c.Start()

	c.step("the data is on the preferred network", func(t *testing.T, c client) {
		c.Await(rig.Ready)
		whileWriting(c, onBoth, carriedBy(false, "tcp1"))
		rig.WantText(t, c.sh("lnetctl udsp show"), "src: tcp", "priority: 0")
		rig.WantText(t, c.Page(http.StatusOK, "/metrics"), `carries_data{network="tcp1"} 1`, `carries_data{network="tcp"} 0`)
		slow, fast := count(c, fmt.Sprintf(bytes, "eth0")), count(c, fmt.Sprintf(bytes, "eth1"))
		slowMessages, fastMessages := count(c, fmt.Sprintf(messages, "tcp")), count(c, fmt.Sprintf(messages, "tcp1"))
		t.Logf("tcp sent %d bytes in %d messages, and tcp1 %d in %d", slow, slowMessages, fast, fastMessages)
		if fast < 20*slow || fastMessages <= slowMessages {
			t.Error("too much went over tcp")
		}
	})
	c.step("status says so when it is not", func(t *testing.T, c client) {
		whileWriting(c, c.dir("scratch")+"/load", carriedBy(true, "tcp"))
		rig.WantText(t, c.Run(0, "status"), "data goes over tcp, though tcp1 is preferred")
	})
	c.step("without the rule LNet takes turns", func(_ *testing.T, c client) {
		configure(false)
		whileWriting(c, onBoth, carriedBy(false, "tcp", "tcp1"))
		c.want("0", "lnetctl udsp show | grep -c src: || true")
	})
	c.step("someone else's rule is adopted, and left", func(t *testing.T, c client) {
		c.sh("lnetctl udsp add --src tcp1 --priority 3")
		configure(true)
		whileWriting(c, onBoth, carriedBy(false, "tcp1"))
		configure(false)
		c.Await(rig.Condition{Text: "no preference", Holds: func(n *snapshot.Node) bool { return n.LNet.Preferred == "" }})
		rig.WantText(t, c.sh("lnetctl udsp show"), "priority: 3")
	})
	c.step("teardown leaves nothing", func(_ *testing.T, c client) {
		c.Stop(syscall.SIGTERM)
		c.Run(0, "teardown")
		c.wantInventory(found)
	})
}
