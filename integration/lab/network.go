package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/vishvananda/netns"
)

// HostAddr is the address of the lab's namespace on a network: 10.77.NETWORK.1. Programs that guests should reach listen there.
// On network 0 it is the guests' gateway and name server. The namespace routes between the lab's networks.
func HostAddr(network int) netip.Addr { return Address(network, 1) }

// Subnet is a network's range of addresses: 10.77.NETWORK.0/24.
func Subnet(network int) netip.Prefix { return netip.PrefixFrom(Address(network, 0), 24) }

// Address is 10.77.NETWORK.HOST. The lab hands out hosts from 10 upward.
func Address(network, host int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, 77, byte(network), byte(host)})
}

// Namespace is the path of the lab's network namespace, as nsenter takes it.
func (l *Lab) Namespace() string { return fmt.Sprintf("/proc/%d/ns/net", l.keeper.Process.Pid) }

// Command is like [exec.Command], for a program of the host that runs in the lab's network namespace.
// The program is killed when the lab ends.
func (l *Lab) Command(name string, args ...string) *exec.Cmd {
	return exec.Command("nsenter", append([]string{"--net=" + l.Namespace(), "--", name}, args...)...)
}

// Do calls f in the lab's network namespace. Sockets that f opens and processes that it starts stay there.
// Goroutines that it starts do not run there.
func (l *Lab) Do(f func() error) error {
	inside, err := netns.GetFromPath(l.Namespace())
	if err != nil {
		return fmt.Errorf("the lab has ended: %w", err)
	}
	defer inside.Close()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	outside, err := netns.Get()
	if err != nil {
		return err
	}
	defer outside.Close()
	if err := netns.Set(inside); err != nil {
		return err
	}
	defer func() {
		if err := netns.Set(outside); err != nil {
			panic(fmt.Errorf("leave the lab's network namespace: %w", err))
		}
	}()
	return f()
}

// DialContext connects from the lab's namespace to "IP:port". It resolves no names.
func (l *Lab) DialContext(ctx context.Context, network, addr string) (conn net.Conn, err error) {
	if _, err := netip.ParseAddrPort(addr); err != nil {
		return nil, fmt.Errorf("the lab dials addresses, not names: %w", err)
	}
	err = l.Do(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, addr)
		return err
	})
	return conn, err
}

// Listen is [net.Listen] in the lab's namespace.
func (l *Lab) Listen(network, addr string) (listener net.Listener, err error) {
	err = l.Do(func() error {
		listener, err = net.Listen(network, addr)
		return err
	})
	return listener, err
}

// HTTPClient returns a client that connects from the lab's namespace, anew for each request.
func (l *Lab) HTTPClient() *http.Client {
	return &http.Client{Transport: &http.Transport{DialContext: l.DialContext, DisableKeepAlives: true}}
}

func (l *Lab) startNetwork() error {
	// Faults are IP rules, and only with this setting do those see bridged packets.
	const filterBridged = "/proc/sys/net/bridge/bridge-nf-call-iptables"
	if _, err := os.Stat(filterBridged); err != nil {
		if err := runAll([]string{"modprobe", "br_netfilter"}); err != nil {
			return err
		}
	}
	err := l.Do(func() error {
		return errors.Join(os.WriteFile(filterBridged, []byte("1"), 0), os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0))
	})
	if err != nil {
		return err
	}
	return errors.Join(l.feed("link set lo up", "ip", "-batch", "-"), l.addBridge(0))
}

func (l *Lab) addBridge(network int) error {
	l.addresses[network] = 0
	// A fixed MAC address, or it would change as ports come and go.
	return l.feed(fmt.Sprintf("link add net%[1]d up address 02:00:0a:4d:%02[1]x:01 type bridge\naddr add %[2]s/24 dev net%[1]d",
		network, HostAddr(network)), "ip", "-batch", "-")
}

// addPort gives a NIC its address, unless it has one, and a tap device on its network.
func (l *Lab) addPort(nic *NIC) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, ok := l.addresses[nic.Network]; !ok {
		if err := l.addBridge(nic.Network); err != nil {
			return err
		}
	}
	host := 10 + l.addresses[nic.Network]
	l.addresses[nic.Network]++
	if !nic.Addr.IsValid() {
		nic.Addr = Address(nic.Network, host)
	}
	nic.tap = fmt.Sprintf("tap%d-%d", nic.Network, host)
	nic.mac = fmt.Sprintf("02:00:0a:4d:%02x:%02x", nic.Network, host)
	return l.feed(fmt.Sprintf("tuntap add %[1]s mode tap\nlink set %[1]s master net%[2]d up", nic.tap, nic.Network), "ip", "-batch", "-")
}

// feed runs a program in the lab's namespace, with this input.
func (l *Lab) feed(input, name string, args ...string) error {
	cmd := l.Command(name, args...)
	cmd.Stdin = strings.NewReader(input + "\n")
	_, err := output(cmd)
	return err
}
