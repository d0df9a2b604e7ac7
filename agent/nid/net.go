// Package nid parses and prints LNet's network identifiers and Lustre's mount sources.
// It resolves no names and makes no system calls.
package nid

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// NetType is the kind of an LNet network. Its values are the kernel's (nidstr.h).
type NetType uint16

// The network types that the agent can configure itself.
const (
	TCP      NetType = 2
	O2IB     NetType = 5
	Loopback NetType = 9
	EFA      NetType = 18
)

type netKind struct {
	name, driver string
	// numeric kinds address a node by a number, the others by an IP address.
	numeric bool
}

var netKinds = map[NetType]netKind{
	TCP:      {name: "tcp", driver: "ksocklnd"},
	O2IB:     {name: "o2ib", driver: "ko2iblnd"},
	Loopback: {name: "lo", numeric: true},
	13:       {name: "gni", driver: "kgnilnd", numeric: true},
	14:       {name: "gip", driver: "kgnilnd"},
	15:       {name: "ptlf", driver: "kptl4lnd", numeric: true},
	16:       {name: "kfi", driver: "kkfilnd", numeric: true},
	EFA:      {name: "efa", driver: "kefalnd"},
	19:       {name: "bxi3f", driver: "kbxi3lnd", numeric: true},
}

// String returns LNet's name for the type, such as tcp.
func (t NetType) String() string {
	if kind, ok := netKinds[t]; ok {
		return kind.name
	}
	return fmt.Sprintf("<%d>", uint16(t))
}

// Net is an LNet network, such as tcp or o2ib3. The zero value is no network.
type Net struct {
	Type   NetType
	Number uint16
}

var (
	infinibandInterface = regexp.MustCompile(`^(ib|mlx)`)
	ethernetInterface   = regexp.MustCompile(`^(eth|en[ops]|bond|em\d)`)
)

// ParseNet reads a network's name. tcp0 and tcp are the same network.
func ParseNet(s string) (Net, error) {
	name := strings.ToLower(strings.TrimSpace(s))
	for netType, kind := range netKinds {
		digits, ok := strings.CutPrefix(name, kind.name)
		if !ok || strings.Trim(digits, "0123456789") != "" {
			continue
		}
		if digits == "" {
			return Net{Type: netType}, nil
		}
		number, err := strconv.ParseUint(digits, 10, 16)
		if err != nil || netType == Loopback {
			return Net{}, fmt.Errorf("network %q has a number out of range; use 0 to 65535, and none for lo", s)
		}
		return Net{Type: netType, Number: uint16(number)}, nil
	}
	switch {
	case name == "":
		return Net{}, fmt.Errorf("the network is empty; name one, such as tcp or o2ib")
	case infinibandInterface.MatchString(name):
		return Net{}, fmt.Errorf("%q is an interface, not an LNet network; try o2ib", s)
	case ethernetInterface.MatchString(name):
		return Net{}, fmt.Errorf("%q is an interface, not an LNet network; try tcp", s)
	}
	return Net{}, fmt.Errorf("%q is not an LNet network; use tcp, o2ib, efa, kfi, gni, gip, ptlf or bxi3f, with an optional number", s)
}

// String returns the canonical name, which leaves out the number 0.
func (n Net) String() string {
	switch {
	case n == Net{}:
		return ""
	case n.Number == 0:
		return n.Type.String()
	}
	return n.Type.String() + strconv.Itoa(int(n.Number))
}

// Driver returns the kernel module that serves the network, or "" if it needs none or is unknown.
func (n Net) Driver() string { return netKinds[n.Type].driver }

// Wire returns the network as the kernel holds it.
func (n Net) Wire() uint32 { return uint32(n.Type)<<16 | uint32(n.Number) }

// NetFromWire is the inverse of [Net.Wire].
func NetFromWire(wire uint32) Net {
	return Net{Type: NetType(wire >> 16), Number: uint16(wire & 0xffff)}
}

// MarshalText implements [encoding.TextMarshaler].
func (n Net) MarshalText() ([]byte, error) { return []byte(n.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler]. Empty text is the zero value.
func (n *Net) UnmarshalText(text []byte) (err error) {
	if len(text) == 0 {
		*n = Net{}
		return nil
	}
	*n, err = ParseNet(string(text))
	return err
}
