package plan

import (
	"fmt"
	"slices"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// LNetStatus is how far LNet serves what is wanted.
type LNetStatus struct {
	snapshot.LNet
	// Paths has an entry for each need.
	Paths map[string]Path
	// Incomplete has a reason while a declared network has no working interface.
	// New mounts wait for it, or they would settle on a slower network without a word.
	Incomplete snapshot.Verdict
	// Direct lists the TCP networks that this node is on, whose servers it can dial itself.
	Direct  []nid.Net
	Waiting []string
	// Messages counts those of each network's interfaces. The counts wrap.
	Messages map[nid.Net]uint32
}

// Path is the way to one file system's MGS.
type Path struct {
	// Servers are the NIDs that LNet can send to. If there are none, Fault says why.
	Servers []nid.NID
	Fault   snapshot.Verdict
}

// JudgeLNet compares LNet as it is with what is wanted.
func JudgeLNet(in LNetInput) LNetStatus {
	status := LNetStatus{Paths: map[string]Path{}, Waiting: LNet(in).Waiting}
	status.Traffic, status.Routes = in.State.Traffic, []snapshot.Route{}
	working, faults := in.judgeInterfaces(&status)
	if preferred := in.Settings.Preferred; preferred != (nid.Net{}) {
		status.Preferred = preferred.String()
	}
	status.Messages = map[nid.Net]uint32{}
	for _, ni := range in.State.Interfaces {
		status.Messages[ni.NID.Net] += ni.Messages
	}
	for _, route := range in.State.Routes {
		status.Routes = append(status.Routes, snapshot.Route{Network: route.Net.String(), Gateway: route.Gateway.String(), Up: route.Up, Owned: in.ownsRoute(route)})
	}
	for _, network := range slices.Backward(in.Settings.Networks) {
		if fault, faulty := faults[network.Net]; faulty && !working[network.Net] {
			status.Incomplete = fault
		}
	}
	fault := status.Incomplete
	for _, need := range in.Needs {
		path := in.path(need, working, faults)
		if status.Paths[need.Key] = path; need.Required && fault.Reason == "" {
			fault = path.Fault
		}
	}
	if fault.Reason != "" {
		status.Verdict = fault
	}
	status.Degraded = append(status.Degraded, in.judgeStrays()...)
	if len(status.Waiting) > 0 {
		status.Degraded = append(status.Degraded, snapshot.Impairment{
			Reason: snapshot.LNetChangePending, Message: health.List(status.Waiting) + " waits until no mount is in use",
		})
	}
	return status
}

// judgeInterfaces lists the interfaces, present and missing, and returns each network's first fault.
func (in LNetInput) judgeInterfaces(status *LNetStatus) (working map[nid.Net]bool, faults map[nid.Net]snapshot.Verdict) {
	working, faults = map[nid.Net]bool{{Type: nid.Loopback}: true}, map[nid.Net]snapshot.Verdict{}
	status.Verdict = snapshot.Verdict{Ready: true, Reason: snapshot.Configured, Message: "no network is needed yet"}
	status.Interfaces = []snapshot.Interface{}
	note := func(net nid.Net, fault snapshot.Verdict) {
		if _, noted := faults[net]; !noted {
			faults[net] = fault
		}
		status.Degraded = append(status.Degraded, snapshot.Impairment{Reason: fault.Reason, Message: fault.Message})
	}
	var names []string
	for _, ni := range in.State.Interfaces {
		_, owned := in.owned(ni)
		fault, net := in.interfaceFault(ni), ni.NID.Net
		status.Interfaces = append(status.Interfaces, snapshot.Interface{Network: net.String(), Name: ni.Link, NID: ni.NID.String(), Up: fault.Reason == "", Owned: owned})
		if net.Type == nid.TCP {
			status.Direct = appendNew(status.Direct, net)
		}
		if fault.Reason != "" {
			note(net, fault)
			continue
		}
		working[net], names = true, append(names, ni.NID.String()+" on "+ni.Link)
		status.Message = health.List(names)
	}
	for _, slot := range in.wantedSlots() {
		if slices.ContainsFunc(in.State.Interfaces, slot.filledBy) || slot.byRoute && working[slot.Net] {
			continue
		}
		status.Interfaces = append(status.Interfaces, snapshot.Interface{Network: slot.Net.String(), Name: slot.Link})
		switch refusal, refused := in.Refusals[slot.Slot]; {
		case slot.fault.Reason != "":
			note(slot.Net, slot.fault)
		case refused:
			note(slot.Net, refusal)
		default:
			note(slot.Net, health.Fault(snapshot.InterfaceMissing, fmt.Sprintf("LNet has no interface for %s on %s", slot.Net, slot.Link),
				"run the agent, without --observe-only, to add it"))
		}
	}
	return working, faults
}

func (in LNetInput) path(need Need, working map[nid.Net]bool, faults map[nid.Net]snapshot.Verdict) Path {
	reaches := func(peer nid.NID) bool {
		address, _ := peer.Addr()
		return working[peer.Net] && (!onLinks(peer.Net) || in.State.Egress[address] != "")
	}
	var path Path
	var firstHops []nid.NID
	for _, server := range need.Servers {
		hops := []nid.NID{server}
		routed := false
		for _, route := range slices.Concat(in.Settings.Routes, in.State.Routes) {
			if route.Net == server.Net {
				hops = append(hops, route.Gateway)
				// A gateway that someone else set up has no entry in Egress.
				routed = routed || working[route.Gateway.Net] && slices.ContainsFunc(in.State.Routes, SameRoute(route))
			}
		}
		if firstHops = append(firstHops, hops...); routed || reaches(server) {
			path.Servers = append(path.Servers, server)
		}
	}
	if len(path.Servers) > 0 {
		return path
	}
	for _, hop := range firstHops {
		if fault, faulty := faults[hop.Net]; faulty && !working[hop.Net] {
			return Path{Fault: fault}
		}
	}
	var names []string
	for _, hop := range firstHops {
		names = appendNew(names, hop.String())
	}
	return Path{Fault: health.Fault(snapshot.NoRouteToServer, "this node has no route to "+health.List(names),
		"add a route or bring up the interface that leads there; for another LNet network, set spec.lnet.routes")}
}

// PreviewLNet returns the state that LNet would have after some changes.
func PreviewLNet(s lnet.State, changes LNetChanges) lnet.State {
	s.Routes = slices.Concat(s.Routes, changes.AddRoutes)
	s.Prioritized = slices.Concat(s.Prioritized, changes.AddPreferences)
	s.Interfaces = slices.DeleteFunc(slices.Clone(s.Interfaces), func(ni lnet.Interface) bool { return slices.Contains(changes.DeleteInterfaces, ni) })
	for _, ni := range changes.AddInterfaces {
		added := lnet.Interface{NID: nid.NID{Host: "0.0.0.0", Net: ni.Net}, Link: ni.Link, Up: true}
		if link, _ := s.Link(ni.Link); len(link.Addresses) > 0 {
			added.NID.Host = link.Addresses[0].Addr().String()
		}
		s.Interfaces = append(s.Interfaces, added)
	}
	return s
}
