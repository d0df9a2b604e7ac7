// Package lnet configures and questions LNet, Lustre's network layer, and the host's networks beneath it.
package lnet

import (
	"net/netip"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// DefaultPort is LNet's TCP port unless the module parameter accept_port moves it.
const DefaultPort = 988

// State is LNet's configuration, and the host's networks as far as they bear on it.
type State struct {
	Started bool
	// Interfaces leaves out the loopback.
	Interfaces []Interface
	Routes     []Route
	Traffic    snapshot.Traffic
	// HasRules says that this LNet has selection rules. Prioritized are the local networks that one gives a priority.
	HasRules    bool
	Prioritized []nid.Net

	Links []Link
	// Egress names the link that the host's routes choose for an address. An address with no route is absent.
	Egress map[netip.Addr]string
	// SourceRouted lists the local addresses that have a routing rule of their own.
	SourceRouted []netip.Addr
	// EFADevices are RDMA devices, not links.
	EFADevices []string
	// NUMANodes are listed only on a host that has EFA devices.
	NUMANodes []NUMANode
}

// Link returns the named link.
func (s State) Link(name string) (Link, bool) {
	for _, link := range s.Links {
		if link.Name == name {
			return link, true
		}
	}
	return Link{}, false
}

// Interface is one of LNet's local interfaces.
type Interface struct {
	NID  nid.NID `json:"nid"`
	Link string  `json:"link"`
	Up   bool    `json:"up"`
	// GivenUp means that LNet takes the link to have failed, and sends nothing over it.
	GivenUp bool `json:"givenUp,omitempty"`
	// Messages counts those sent and received. It wraps.
	Messages uint32 `json:"messages,omitempty"`
}

// Route reaches a remote network through a router.
type Route struct {
	Net      nid.Net `json:"net"`
	Gateway  nid.NID `json:"gateway"`
	Hops     int32   `json:"hops,omitempty"`
	Priority int32   `json:"priority,omitempty"`
	Up       bool    `json:"up,omitempty"`
}

// Link is a network interface of the host. An alias such as eth0:1 is a link of its own, as it is to LNet.
type Link struct {
	Name  string
	Index int
	Up    bool
	// Addresses are IPv4. LNet takes the first.
	Addresses []netip.Prefix
}

// Tunables are a network's settings. Nil keeps the driver's module parameter.
type Tunables struct {
	PeerTimeout       *int32 `json:"peerTimeout,omitempty"`
	PeerCredits       *int32 `json:"peerCredits,omitempty"`
	PeerBufferCredits *int32 `json:"peerBufferCredits,omitempty"`
	Credits           *int32 `json:"credits,omitempty"`
	ConnsPerPeer      *int32 `json:"connsPerPeer,omitempty"`
}

// NewInterface asks for a local interface.
type NewInterface struct {
	Net      nid.Net
	Link     string
	Tunables Tunables
	// Partition, if set, is the only CPU partition that serves the interface.
	Partition *uint32
}

// SourceRoute sends what leaves from a link's address out of that link.
// Several links on one subnet need it, or the host sends everything through the first.
type SourceRoute struct {
	Link    string       `json:"link"`
	Address netip.Prefix `json:"address"`
	Table   int          `json:"table"`
	// Replaced holds the link's ARP and reverse path settings from before.
	Replaced map[string]string `json:"replaced,omitempty"`
}

// PortState is what a TCP connection to a server met.
type PortState string

// The values of [PortState].
const (
	PortUntried PortState = ""
	PortOpen    PortState = "open"
	PortRefused PortState = "refused"
	// PortDropped means no answer at all, or word from a router that the host is absent.
	PortDropped PortState = "dropped"
	PortNoRoute PortState = "no route"
)

// IsClosed reports whether the port was tried and found not to be open.
func (p PortState) IsClosed() bool { return p != PortUntried && p != PortOpen }

// Connection sums up LNet's own TCP sockets to one server.
type Connection struct {
	// Quiet is the time since the server last sent data. It is negative if it never has.
	Quiet time.Duration
	// Stalled means that TCP has sent the same thing several times with no answer.
	Stalled bool
	// Unanswered is how long TCP has at least been sending something again. It is 0 if it is not.
	Unanswered time.Duration
	// Bytes counts the traffic of the sockets that are open now, both ways.
	Bytes uint64
}
