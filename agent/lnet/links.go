package lnet

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// dump repeats a listing that a change interrupted, as happens often where pods come and go.
func dump[T any](list func() ([]T, error)) (items []T, err error) {
	for range 5 {
		if items, err = list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return items, err
}

func listLinks() ([]Link, error) {
	devices, err := dump(netlink.LinkList)
	if err != nil {
		return nil, fmt.Errorf("list the host's links: %w", err)
	}
	addresses, err := dump(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_V4) })
	if err != nil {
		return nil, fmt.Errorf("list the host's addresses: %w", err)
	}
	var links []Link
	byName, byIndex := map[string]int{}, map[int]int{}
	for _, device := range devices {
		attrs := device.Attrs()
		if attrs.Flags&net.FlagLoopback != 0 {
			continue
		}
		const working = unix.IFF_UP | unix.IFF_LOWER_UP
		byName[attrs.Name], byIndex[attrs.Index] = len(links), len(links)
		links = append(links, Link{Name: attrs.Name, Index: attrs.Index, Up: attrs.RawFlags&working == working})
	}
	for _, address := range addresses {
		at, known := byIndex[address.LinkIndex]
		if !known {
			continue
		}
		if labelled, known := byName[address.Label]; known {
			at = labelled
		} else if address.Label != "" {
			byName[address.Label] = len(links)
			links = append(links, Link{Name: address.Label, Index: address.LinkIndex, Up: links[at].Up})
			at = len(links) - 1
		}
		ip, _ := netip.AddrFromSlice(address.IP.To4())
		bits, _ := address.Mask.Size()
		links[at].Addresses = append(links[at].Addresses, netip.PrefixFrom(ip, bits))
	}
	return links, nil
}

// nameLinks finds, by its address, the link of an interface that LNet chose by itself and lists without a name.
func nameLinks(interfaces []Interface, links []Link) {
	for i, ni := range interfaces {
		address, _ := ni.NID.Addr()
		for _, link := range links {
			if ni.Link == "" && slices.ContainsFunc(link.Addresses, func(p netip.Prefix) bool { return p.Addr() == address }) {
				interfaces[i].Link = link.Name
			}
		}
	}
}

func findEgress(destinations []netip.Addr, links []Link) map[netip.Addr]string {
	egress := map[netip.Addr]string{}
	for _, destination := range destinations {
		routes, err := netlink.RouteGet(destination.AsSlice())
		if err != nil || len(routes) == 0 {
			continue
		}
		source, _ := netip.AddrFromSlice(routes[0].Src.To4())
		for _, link := range links {
			// Of a link and its aliases, prefer the one that has the route's source address.
			hasSource := len(link.Addresses) > 0 && link.Addresses[0].Addr() == source
			local := routes[0].Type == unix.RTN_LOCAL && hasSource
			if local || link.Index == routes[0].LinkIndex && (egress[destination] == "" || hasSource) {
				egress[destination] = link.Name
			}
		}
	}
	return egress
}
