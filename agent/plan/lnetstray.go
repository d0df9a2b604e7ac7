package plan

import (
	"fmt"
	"slices"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// A stray interface is one that someone else gave LNet, on a link that leads to no server. Loading ptlrpc with no
// networks= makes one: LNet takes the first link that has an address, which on OpenShift is the pod network's.

// strayInterfaces lists them. If any of a network's adopted interfaces leads to a server, the rest are taken for
// further rails, since the agent knows only the MGS's addresses.
func (in LNetInput) strayInterfaces() []lnet.Interface {
	adopted := slices.DeleteFunc(slices.Clone(in.State.Interfaces), func(ni lnet.Interface) bool {
		_, owned := in.owned(ni)
		return owned
	})
	var strays []lnet.Interface
	for _, ni := range adopted {
		net := ni.NID.Net
		served := slices.ContainsFunc(adopted, func(other lnet.Interface) bool { return other.NID.Net == net && in.mayLeadToPeer(other) })
		if onLinks(net) && len(in.linksToPeers(net)) > 0 && !served {
			strays = append(strays, ni)
		}
	}
	return strays
}

// peersOn lists the servers and gateways on a network.
func (in LNetInput) peersOn(net nid.Net) []nid.NID {
	var peers []nid.NID
	for _, need := range in.Needs {
		peers = append(peers, need.Servers...)
	}
	for _, route := range slices.Concat(in.Settings.Routes, in.State.Routes) {
		peers = append(peers, route.Gateway)
	}
	return slices.DeleteFunc(peers, func(peer nid.NID) bool { return peer.Net != net })
}

func (in LNetInput) linksToPeers(net nid.Net) []string {
	var links []string
	for _, peer := range in.peersOn(net) {
		address, _ := peer.Addr()
		if link := in.State.Egress[address]; link != "" {
			links = appendNew(links, link)
		}
	}
	return links
}

// mayLeadToPeer gives an interface the benefit of every doubt.
func (in LNetInput) mayLeadToPeer(ni lnet.Interface) bool {
	address, _ := ni.NID.Addr()
	link, _ := in.State.Link(ni.Link)
	if !link.Up || len(link.Addresses) == 0 {
		// A link that is down has lost its routes.
		return true
	}
	subnet := link.Addresses[0]
	declared := slices.ContainsFunc(in.Settings.Networks, func(n Network) bool {
		return n.Net == ni.NID.Net && (slices.Contains(n.Links, ni.Link) || slices.ContainsFunc(n.Subnets, subnet.Overlaps))
	})
	sharesSubnet := slices.ContainsFunc(in.peersOn(ni.NID.Net), func(peer nid.NID) bool {
		peerAddress, _ := peer.Addr()
		return subnet.Contains(peerAddress)
	})
	return declared || sharesSubnet || slices.Contains(in.linksToPeers(ni.NID.Net), ni.Link) || slices.Contains(in.State.SourceRouted, address)
}

// withoutStrays plans the removal of the stray interfaces, if the settings ask for it, and returns the input as it then is.
func (in LNetInput) withoutStrays(changes *LNetChanges) LNetInput {
	if !in.Settings.ReplaceStrays {
		return in
	}
	strays := in.strayInterfaces()
	if in.InUse {
		for _, ni := range strays {
			changes.Waiting = append(changes.Waiting, "removing "+ni.NID.String()+" on "+ni.Link)
		}
		return in
	}
	changes.DeleteInterfaces = strays
	in.State.Interfaces = slices.DeleteFunc(slices.Clone(in.State.Interfaces), func(ni lnet.Interface) bool { return slices.Contains(strays, ni) })
	return in
}

// judgeStrays names the stray interfaces that have failed to reach a server, or that the agent has had to add one beside.
// Any other may work after all, through routes that only the servers' side knows.
func (in LNetInput) judgeStrays() []snapshot.Impairment {
	unreached := slices.ContainsFunc(in.Needs, func(need Need) bool { return need.Unreached })
	var found []snapshot.Impairment
	for _, ni := range in.strayInterfaces() {
		net := ni.NID.Net
		addedBeside := slices.ContainsFunc(in.State.Interfaces, func(other lnet.Interface) bool {
			_, owned := in.owned(other)
			return owned && other.NID.Net == net
		})
		if !unreached && !addedBeside {
			continue
		}
		links := in.linksToPeers(net)
		found = append(found, snapshot.Impairment{Reason: snapshot.StrayInterface, Message: fmt.Sprintf(
			"someone else gave LNet %s on %s, but the routes to the servers go through %s; next: boot with lnet.networks=%s(%s), "+
				"or set spec.lnet.replaceStrayInterfaces to have it replaced while no mount is in use",
			ni.NID, ni.Link, health.List(links), net, links[0])})
	}
	return found
}
