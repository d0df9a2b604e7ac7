package oci

import (
	"context"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
)

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// dialWithHosts connects to the addresses that a hosts file has for a name. Any other name is left to dial.
func dialWithHosts(file string, dial dialFunc) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			return nil, err
		}
		text, _ := os.ReadFile(file) // Without the file, the name is resolved as usual.
		listed := lookUpHost(string(text), host)
		if len(listed) == 0 {
			return dial(ctx, network, address)
		}
		var conn net.Conn
		for _, ip := range listed {
			conn, err = dial(ctx, network, net.JoinHostPort(ip.String(), port))
			if err == nil {
				break
			}
		}
		return conn, err
	}
}

// lookUpHost returns a name's addresses in the text of a hosts file.
func lookUpHost(text, host string) (addresses []netip.Addr) {
	isHost := func(name string) bool { return strings.EqualFold(name, host) }
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Fields(line)
		if len(fields) < 2 || !slices.ContainsFunc(fields[1:], isHost) {
			continue
		}
		if address, err := netip.ParseAddr(fields[0]); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
