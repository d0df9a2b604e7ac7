package lab

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
)

// NIC is a guest's network interface.
type NIC struct {
	// Network is the number of one of the lab's networks, which is made when it is first named.
	Network int
	// Addr is by default the network's next free address, counting from 10.77.NETWORK.10.
	Addr netip.Addr
	// Unconfigured leaves the interface down and without its address.
	Unconfigured bool

	tap, mac string
}

// setup returns the input for `ip -batch` that configures the interface.
func (n NIC) setup(link string) string {
	if n.Unconfigured {
		return ""
	}
	// No IPv6: its neighbour discovery would only wake idle guests.
	return fmt.Sprintf("link set %[1]s addrgenmode none\nlink set %[1]s up\naddr add %[2]s/24 dev %[1]s\n", link, n.Addr)
}

// overlaySetup is how OVN-Kubernetes leaves a node: its own link comes first, and the NIC is a port of a bridge.
const overlaySetup = "link add " + OverlayLink + " up type dummy\n" +
	"addr add " + overlayPrefix + " dev " + OverlayLink + "\n" +
	"link add " + OverlayBridge + " type bridge\n" +
	"link set eth0 up master " + OverlayBridge + "\n"

func (g *Guest) writeNetworkSetup() error {
	var text strings.Builder
	links := make([]string, len(g.NICs))
	for i := range links {
		links[i] = fmt.Sprint("eth", i)
	}
	if profiles[g.Profile].overlay {
		text.WriteString(overlaySetup)
		links[0] = OverlayBridge
	}
	for i, nic := range g.NICs {
		text.WriteString(nic.setup(links[i]))
	}
	if first := g.NICs[0]; !first.Unconfigured {
		fmt.Fprintf(&text, "route add default via %s dev %s\n", HostAddr(first.Network), links[0])
	}
	dir := filepath.Join(g.lab.Dir(), ".guests", g.Name)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "network"), []byte(text.String()), 0o644)
}

func (n NIC) qemuOptions() (netdev, device string) {
	return fmt.Sprintf("tap,id=%[1]s,ifname=%[1]s,script=no,downscript=no", n.tap),
		fmt.Sprintf("virtio-net-pci,netdev=%s,mac=%s,romfile=", n.tap, n.mac)
}

// AddNIC plugs an interface into the running guest, adds it to g.NICs and returns its name.
func (g *Guest) AddNIC(ctx context.Context, nic NIC) (string, error) {
	if err := g.lab.addPort(&nic); err != nil {
		return "", err
	}
	netdev, device := nic.qemuOptions()
	for _, command := range []string{"netdev_add " + netdev, "device_add " + device} {
		if err := g.machine.Load().monitor.run(command); err != nil {
			return "", err
		}
	}
	index := len(g.NICs)
	g.NICs = append(g.NICs, nic)
	name := fmt.Sprint("eth", index)
	_, err := g.RunInput(ctx, "until [ -e /sys/class/net/"+name+" ]; do sleep 0.1; done; ip -batch -", []byte(nic.setup(name)))
	return name, err
}

// SetCarrier plugs or pulls the cable of g.NICs[index].
func (g *Guest) SetCarrier(index int, up bool) error {
	state := "off"
	if up {
		state = "on"
	}
	return g.machine.Load().monitor.run("set_link " + g.NICs[index].tap + " " + state)
}
