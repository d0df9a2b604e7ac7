//go:build lustre

package node

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/rig"
)

func (c client) wantNIDs(want string) {
	c.t.Helper()
	if got := c.nids(); got != want {
		c.t.Errorf("LNet has %q; want %q", got, want)
	}
}

func TestInterfaceThatComesAndGoes(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		c := newClient(t, version, lab.NIC{Network: 1})
		c.sh("ip route del default")
		c.Configure(rig.FileSystemYAML("scratch", testfs))
		c.Start()

		c.step("a decoy is left alone and the late NIC is taken", func(t *testing.T, c client) {
			c.Await(rig.LNet(snapshot.NoRouteToServer), rig.NotReady, rig.Says(firstAddr.String()))
			_, err := c.guest.AddNIC(lab.Context(t), lab.NIC{})
			lab.Check(t, err)
			c.Await(rig.Ready)
			c.wantNIDs(c.guest.NICs[1].Addr.String() + "@tcp")
			c.want("3 2", "echo $(ip -4 rule | wc -l) $(ip -4 route | wc -l)")
		})
		intact := c.store("scratch")
		c.step("the link goes down and up", func(t *testing.T, c client) {
			unchanged := c.pin("scratch")
			lab.Check(t, c.guest.SetCarrier(1, false))
			c.Await(rig.LNet(snapshot.InterfaceDown), rig.NotReady, rig.Says("eth1"))
			c.wantResponsive()
			lab.Check(t, c.guest.SetCarrier(1, true))
			c.Await(rig.Ready)
			unchanged()
		})
		intact()
		c.step("the address changes under a job, then with none", func(_ *testing.T, c client) {
			unchanged := c.pin("scratch")
			_, release := c.hold("scratch")
			old := c.guest.NICs[1].Addr
			moved := lab.Address(0, int(old.As4()[3])+128)
			c.sh("ip addr del %s/24 dev eth1; ip addr add %s/24 dev eth1", old, moved)
			c.Await(rig.Says(moved.String()))
			c.wantResponsive()
			unchanged()
			release()
			c.Await(rig.Ready, rig.Says(moved.String()+"@tcp"))
			c.wantNIDs(moved.String() + "@tcp")
		})
		intact()
	})
}

func TestDeclaredNetworks(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		c := newClient(t, version, lab.NIC{}, lab.NIC{}, lab.NIC{Network: 1})
		nics, found := c.guest.NICs, c.inventory()
		mainTable := c.sh("ip -4 route")
		scratch := rig.FileSystemYAML("scratch", testfs)
		networks := func(list string) string { return rig.ClientConfigYAML("lnet: {networks: [" + list + "]}") }
		c.Configure(scratch, networks("{name: tcp, interfaces: [eth0, eth1, eth7], tunables: {peer_credits: 16, credits: 512}}"))
		c.Start()

		c.step("two NICs on a subnet get source routes, and a missing one is named", func(_ *testing.T, c client) {
			c.Await(rig.Ready, rig.Says("eth7"))
			c.wantNIDs(fmt.Sprintf("%s@tcp %s@tcp", nics[0].Addr, nics[1].Addr))
			for i, nic := range nics[:2] {
				rig.WantText(c.t, c.sh("ip route get %s from %s", firstAddr, nic.Addr), fmt.Sprint("dev eth", i))
			}
			c.want(mainTable, "ip -4 route")
			c.store("scratch")()
		})
		c.step("tunables reach the driver", func(_ *testing.T, c client) {
			c.want("16 512", `grep @tcp /sys/kernel/debug/lnet/nis | while read nid status alive refs peer rtr max rest; do echo $peer $max; done | sort -u`)
		})
		c.step("a network is added by subnet", func(_ *testing.T, c client) {
			c.Configure(scratch, networks("{name: tcp, interfaces: [eth0, eth1], tunables: {peer_credits: 16, credits: 512}}, {name: tcp3, subnets: ["+lab.Subnet(1).String()+"]}"))
			c.Await(rig.Says(nics[2].Addr.String()+"@tcp3"), rig.Ready)
			rig.WantText(c.t, c.nids(), nics[2].Addr.String()+"@tcp3")
		})
		c.step("a network with no driver is named, and the others work on", func(_ *testing.T, c client) {
			c.Configure(scratch, networks("{name: tcp, interfaces: [eth0, eth1], tunables: {peer_credits: 16, credits: 512}}, {name: o2ib, interfaces: [eth2]}"))
			c.Await(rig.Says("ko2iblnd"))
			c.store("scratch")()
		})
		c.step("teardown removes the source routes", func(_ *testing.T, c client) {
			c.Stop(syscall.SIGTERM)
			c.Run(0, "teardown")
			c.wantInventory(found)
		})
	})
}

func TestMountThroughARouter(t *testing.T) {
	t.Parallel()
	s := theSite(t)
	router := s.Guest(t, lab.GuestOptions{Name: "router", Lustre: s.first.Lustre, MemoryMiB: 2048, NICs: []lab.NIC{{}, {Network: 2}}})
	lab.Check(t, router.InstallLustreTools(lab.Context(t)))
	router.Sh(t, "modprobe lnet 'networks=tcp(eth0),tcp2(eth1)' forwarding=enabled; lnetctl lnet configure --all")
	s.first.Sh(t, "lnetctl route add --net tcp2 --gateway %s@tcp", router.Addr())
	s.first.Await(t, "lnetctl route show --verbose | grep 'state: up'")
	t.Cleanup(func() { s.first.Sh(t, "lnetctl route del --net tcp2 --gateway %s@tcp", router.Addr()) })

	for _, version := range versions(t) {
		t.Run(version, func(t *testing.T) {
			c := newClient(t, version, lab.NIC{Network: 2})
			c.sh("ip route del default")
			gateway := router.NICs[1].Addr.String() + "@tcp2"
			c.Configure(rig.FileSystemYAML("scratch", testfs),
				rig.ClientConfigYAML("lnet: {networks: [{name: tcp2, interfaces: [eth0]}], routes: [{network: tcp, gateway: "+gateway+"}]}"))
			c.Start()
			c.Await(rig.Ready)
			rig.WantText(t, c.sh("cat /sys/kernel/debug/lnet/routes"), gateway)
			c.wantNIDs(c.guest.Addr().String() + "@tcp2")
			c.store("scratch")()
			c.Keeps(10*time.Second, rig.Ready)
			c.Stop(syscall.SIGTERM)
			c.Run(0, "teardown")
		})
	}
}

func TestAcceptPort(t *testing.T) {
	t.Parallel()
	server := theSite(t).Server(t, lab.ServerOptions{GuestOptions: lab.GuestOptions{Name: "port6988"}, LNetParameters: "accept_port=6988"}, "portfs")
	for _, version := range versions(t) {
		t.Run(version, func(t *testing.T) {
			c := newClient(t, version)
			squatter := c.sh("busybox httpd -f -p 6988 & echo $!; until ss -Hltn | grep -q :6988; do sleep 0.2; done")
			c.Configure(rig.FileSystemYAML("scratch", server.Source("portfs")), rig.ClientConfigYAML(`modules: {parameters: {lnet: {accept_port: "6988"}}}`))
			c.Start()
			c.Await(rig.LNet(snapshot.PortInUse), rig.Says("6988"), rig.Says("busybox"))
			c.sh("kill %s", squatter)
			c.Await(rig.Ready)
			c.Run(0, "doctor")
			c.fault(lab.Fault{Kind: lab.Refuse, Server: server.Addr(), Port: 6988})
			c.Await(rig.Failing("scratch", snapshot.ConnectionRefused), rig.Says("6988"))
		})
	}
}
