package nid

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// NID names one node on one LNet network. The zero value is no node.
type NID struct {
	// Host is an IP address, a number (on networks such as kfi) or a host name.
	Host string
	Net  Net
}

const maxHostName = 253

var (
	hostName  = regexp.MustCompile(`^\w([\w-]*\w)?(\.\w([\w-]*\w)?)*\.?$`)
	dottedNum = regexp.MustCompile(`^[0-9.]+$`)
	hexNumber = regexp.MustCompile(`^0[xX][0-9a-fA-F]+$`)
)

// ParseNID reads address[@network]. With no network it is tcp, as in Lustre.
func ParseNID(s string) (NID, error) {
	s = strings.TrimSpace(s)
	if err := checkPlaceholder(s); err != nil {
		return NID{}, err
	}
	n, err := parseNID(s)
	if err != nil {
		return NID{}, fmt.Errorf("NID %q: %w", s, err)
	}
	return n, nil
}

func parseNID(s string) (NID, error) {
	host, network, hasNet := strings.Cut(s, "@")
	if strings.Contains(network, "@") {
		return NID{}, errors.New("it holds more than one '@'; put ',' between one server's NIDs and ':' between failover servers")
	}
	n := NID{Net: Net{Type: TCP}}
	var err error
	if hasNet {
		if n.Net, err = ParseNet(network); err != nil {
			return NID{}, err
		}
	}
	n.Host, err = canonicalHost(strings.TrimSpace(host), n.Net)
	return n, err
}

func checkPlaceholder(s string) error {
	if strings.ContainsAny(s, "<>{}$") {
		return fmt.Errorf("%q holds a placeholder; replace it with the real value", s)
	}
	return nil
}

func canonicalHost(host string, network Net) (string, error) {
	numeric := netKinds[network.Type].numeric
	switch {
	case host == "":
		return "", errors.New("the address is missing; write it like 10.0.0.1@tcp")
	case network.Type == Loopback && host != "0":
		return "", errors.New("the only address on lo is 0; write 0@lo")
	case strings.Contains(host, ":"):
		return canonicalIPv6(host, network)
	case numeric && (dottedNum.MatchString(host) || hexNumber.MatchString(host)):
		return canonicalNumber(host, network)
	case dottedNum.MatchString(host) || hexNumber.MatchString(host):
		addr, err := netip.ParseAddr(host)
		if err != nil {
			return "", errors.New("bad IPv4 address; write four numbers from 0 to 255, with no leading zeros")
		}
		return addr.String(), nil
	case strings.ContainsFunc(host, unicode.IsSpace):
		return "", errors.New("the address holds a blank; put ',' between one server's NIDs and ':' between failover servers")
	case len(host) > maxHostName || !hostName.MatchString(host):
		return "", errors.New("the address is neither an IP address nor a host name; write it like 10.0.0.1@tcp or mgs1.example.com@tcp")
	}
	return host, nil
}

func canonicalIPv6(host string, network Net) (string, error) {
	addr, err := netip.ParseAddr(host)
	switch {
	case err != nil || addr.Zone() != "" || addr.Is4In6():
		return "", errors.New("bad IPv6 address; write it with no brackets, zone or port, like fd00::1@tcp")
	case netKinds[network.Type].numeric:
		return "", fmt.Errorf("%s takes no IPv6 address; give the node's number", network)
	}
	return addr.String(), nil
}

func canonicalNumber(host string, network Net) (string, error) {
	base := 10
	if hexNumber.MatchString(host) {
		host, base = host[2:], 16
	}
	number, err := strconv.ParseUint(host, base, 32)
	if err != nil {
		return "", fmt.Errorf("an address on %s is a 32-bit number; write it like 12@%[1]s", network)
	}
	return strconv.FormatUint(number, 10), nil
}

// String returns the canonical form, which always names the network.
func (n NID) String() string {
	if n == (NID{}) {
		return ""
	}
	return n.Host + "@" + n.Net.String()
}

// Addr returns the IP address, unless Host is a name or a number.
func (n NID) Addr() (netip.Addr, bool) {
	addr, err := netip.ParseAddr(n.Host)
	return addr, err == nil
}

// IsName reports whether Host must be resolved before the kernel can use it.
func (n NID) IsName() bool {
	return strings.Trim(n.Host, "0123456789.") != "" && !strings.Contains(n.Host, ":")
}

// Wire returns the 64-bit form that LNet's ioctls take. Names and IPv6 addresses have none.
func (n NID) Wire() (uint64, error) {
	network := uint64(n.Net.Wire()) << 32
	if addr, ok := n.Addr(); ok {
		if !addr.Is4() {
			return 0, fmt.Errorf("NID %s has an IPv6 address, which does not fit LNet's ioctls", n)
		}
		return network | uint64(binary.BigEndian.Uint32(addr.AsSlice())), nil
	}
	number, err := strconv.ParseUint(n.Host, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("NID %s has a host name; resolve it first", n)
	}
	return network | number, nil
}

// FromWire is the inverse of [NID.Wire].
func FromWire(wire uint64) NID {
	network := NetFromWire(uint32(wire >> 32))
	address := uint32(wire & 0xffffffff)
	if kind, known := netKinds[network.Type]; !known || kind.numeric {
		return NID{Host: strconv.FormatUint(uint64(address), 10), Net: network}
	}
	var ip [4]byte
	binary.BigEndian.PutUint32(ip[:], address)
	return NID{Host: netip.AddrFrom4(ip).String(), Net: network}
}

// MarshalText implements [encoding.TextMarshaler].
func (n NID) MarshalText() ([]byte, error) { return []byte(n.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler]. Empty text is the zero value.
func (n *NID) UnmarshalText(text []byte) (err error) {
	if len(text) == 0 {
		*n = NID{}
		return nil
	}
	*n, err = ParseNID(string(text))
	return err
}
