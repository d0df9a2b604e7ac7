package lnet

import (
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/vishvananda/netlink"

	"github.com/lustre-agent/lustre-agent/agent/nid"
)

// Lustre 2.15's ksocklnd follows link events by name and index, and ignores the network namespace. A pod's eth0 has
// index 2, as a host's often has, so a pod that starts or ends makes LNet give the host's link up for lost.
// Nothing is sent from then on, until the next event of the real link. From 2.16, ko2iblnd does the same by the name alone.

// struct lnet_ioctl_local_ni_hstats of lnet-dlc.h.
const (
	requestGetLocalHealth = 0xC0B86567
	localHealthSize       = 64
	localHealthNID        = 8
	// Before 2.15 the health value is here. It is rarely 1, and a needless revival does no harm.
	localHealthFatal = 40
)

// gaveUp says whether LNet takes the link of an interface to have failed.
func (d device) gaveUp(id nid.NID) bool {
	wire, err := id.Wire()
	if err != nil {
		return false
	}
	buffer := newBuffer(localHealthSize, versionConfig)
	order.PutUint64(buffer[localHealthNID:], wire)
	return d.ioctl(requestGetLocalHealth, buffer) == nil && order.Uint32(buffer[localHealthFatal:]) == 1
}

// ReadInterfaces reads just enough for [State.Forsaken], from the host whose root directory is given.
// Unlike [Network.Observe] it asks LNet in this process, which may block.
func ReadInterfaces(root string) (State, error) {
	var state State
	err := withDeviceUnder(root, func(d device) (err error) {
		state, err = d.read()
		return err
	})
	if err != nil {
		return State{}, ignore(err, os.ErrNotExist)
	}
	// A node has a link for each pod, so they are listed only where that matters.
	if slices.ContainsFunc(state.Interfaces, func(ni Interface) bool { return ni.GivenUp || ni.Link == "" }) {
		state.Links, err = listLinks()
		nameLinks(state.Interfaces, state.Links)
	}
	return state, err
}

// Forsaken lists the links that work, but that LNet has given up.
func (s State) Forsaken() []Link {
	var links []Link
	for _, ni := range s.Interfaces {
		link, _ := s.Link(ni.Link)
		address, _ := ni.NID.Addr()
		hasAddress := slices.ContainsFunc(link.Addresses, func(p netip.Prefix) bool { return p.Addr() == address })
		if ni.GivenUp && (ni.NID.Net.Type == nid.TCP || ni.NID.Net.Type == nid.O2IB) && link.Up && hasAddress {
			links = append(links, link)
		}
	}
	return links
}

// Revive has LNet look at a link again. Setting the group that it already has changes nothing, but raises an event.
func (Network) Revive(link Link) error {
	device, err := netlink.LinkByIndex(link.Index)
	if err == nil {
		err = netlink.LinkSetGroup(device, int(device.Attrs().Group))
	}
	if err != nil {
		return fmt.Errorf("announce %s again: %w", link.Name, err)
	}
	return nil
}
