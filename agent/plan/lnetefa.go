package plan

// This file sets EFA up as the FSx guide's "Configuring EFA clients" does.

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const (
	// mostEFADevices matters because a file system takes only 1,024 connections, one for each device of each client.
	mostEFADevices = 8
	efaPeerCredits = "32"
)

// beyondTheNetwork is an address that only a default route leads to. Nothing is sent to it.
var beyondTheNetwork = netip.MustParseAddr("203.0.113.1")

func isEFA(net nid.Net) bool { return net.Type == nid.EFA }
func isTCP(net nid.Net) bool { return net.Type == nid.TCP }

// efaNetwork returns the declared EFA network, if there is one.
func (s LNetSettings) efaNetwork() (Network, bool) {
	if at := slices.IndexFunc(s.Networks, func(n Network) bool { return isEFA(n.Net) }); at >= 0 {
		return s.Networks[at], true
	}
	return Network{}, false
}

// chooseEFADevices takes 8, evenly spread, from a node that has so many. From fewer it takes the first and the last.
func chooseEFADevices(all []string) []string {
	switch {
	case len(all) <= 2:
		return all
	case len(all) < mostEFADevices:
		return []string{all[0], all[len(all)-1]}
	}
	chosen := make([]string, mostEFADevices)
	for i := range chosen {
		chosen[i] = all[i*len(all)/mostEFADevices]
	}
	return chosen
}

// withEFALast puts a TCP interface before those of EFA, which finds its peers over TCP. LNet's first NID also names the
// client to the servers. Where nothing else asks for TCP, it goes on the link of the default route.
func (in LNetInput) withEFALast(slots []wantedSlot) []wantedSlot {
	efa := slices.DeleteFunc(slices.Clone(slots), func(s wantedSlot) bool { return !isEFA(s.Net) })
	if len(efa) == 0 {
		return slots
	}
	slots = slices.DeleteFunc(slots, func(s wantedSlot) bool { return isEFA(s.Net) })
	othersHaveTCP := slices.ContainsFunc(in.State.Interfaces, func(ni lnet.Interface) bool {
		_, owned := in.owned(ni)
		return isTCP(ni.NID.Net) && !owned
	})
	wantsTCP := slices.ContainsFunc(slots, func(s wantedSlot) bool { return isTCP(s.Net) })
	if link := in.State.Egress[beyondTheNetwork]; !othersHaveTCP && !wantsTCP && link != "" {
		slot := Slot{Net: nid.Net{Type: nid.TCP}, Link: link}
		network := in.Settings.network(slot.Net)
		slots = append(slots, wantedSlot{Slot: slot, tunables: network.Tunables, byRoute: true, fault: in.linkFault(slot)})
	}
	if !othersHaveTCP && !slices.ContainsFunc(slots, func(s wantedSlot) bool { return isTCP(s.Net) && s.fault.Reason == "" }) {
		for i := range efa {
			if efa[i].fault.Reason == "" {
				efa[i].fault = health.Fault(snapshot.InterfaceMissing, "EFA needs a TCP interface beside it, and none works", nextInterface)
			}
		}
	}
	return append(slots, efa...)
}

// EFAParameters returns, by module, the load-time parameters that a declared EFA network needs.
func EFAParameters(in LNetInput) map[string]map[string]string {
	if _, declared := in.Settings.efaNetwork(); !declared {
		return nil
	}
	driver := map[string]string{"peer_credits": efaPeerCredits}
	slots := in.wantedSlots()
	// Left alone, the driver takes the host's first link, which may be a CNI's.
	if at := slices.IndexFunc(slots, func(s wantedSlot) bool { return isTCP(s.Net) && s.fault.Reason == "" }); at >= 0 {
		driver["ipif_name"] = slots[at].Link
	}
	parameters := map[string]map[string]string{"kefalnd": driver}
	if pattern, _ := in.efaPartitions(); pattern != "" {
		for _, module := range CPUPatternModules {
			parameters[module] = map[string]string{"cpu_pattern": pattern}
		}
	}
	return parameters
}

// CPUPatternModules are those that have the parameter cpu_pattern, in one version of Lustre or another.
var CPUPatternModules = []string{"libcfs", "lnet"}

// efaPartitions gives each EFA device in use a CPU partition of its own, within its NUMA node. The pattern is empty where
// Lustre's default, one partition for each node, does that already, or where the processors cannot be shared out.
func (in LNetInput) efaPartitions() (pattern string, partitionOf map[string]uint32) {
	network, _ := in.Settings.efaNetwork()
	inUse := network.Links
	if len(inUse) == 0 {
		inUse = chooseEFADevices(in.State.EFADevices)
	}
	var partitions []string
	partitionOf = map[string]uint32{}
	for _, node := range in.State.NUMANodes {
		devices := slices.DeleteFunc(slices.Clone(node.EFADevices), func(name string) bool { return !slices.Contains(inUse, name) })
		shares := splitCPUs(node.CPUs, max(len(devices), 1))
		if shares == nil {
			return "", nil
		}
		for i, cpus := range shares {
			if i < len(devices) {
				partitionOf[devices[i]] = uint32(len(partitions))
			}
			partitions = append(partitions, fmt.Sprintf("%d[%s]", len(partitions), cpus))
		}
	}
	if len(partitions) == len(in.State.NUMANodes) {
		return "", nil
	}
	return strings.Join(partitions, " "), partitionOf
}

// splitCPUs divides each range of a list, which keeps the threads of one core together. It returns nil if one is too short.
func splitCPUs(list string, count int) []string {
	shares := make([]string, count)
	for text := range strings.SplitSeq(list, ",") {
		var first, last int
		if _, err := fmt.Sscanf(text, "%d-%d", &first, &last); err != nil || last-first+1 < count {
			return nil
		}
		size := last - first + 1
		for i := range shares {
			if shares[i] != "" {
				shares[i] += ","
			}
			shares[i] += fmt.Sprintf("%d-%d", first+i*size/count, first+(i+1)*size/count-1)
		}
	}
	return shares
}

// partitionFor returns nil unless the modules were loaded with the agent's own partitions.
// With any others, the driver takes a partition of the device's NUMA node.
func (in LNetInput) partitionFor(slot Slot) *uint32 {
	if !isEFA(slot.Net) {
		return nil
	}
	pattern, partitionOf := in.efaPartitions()
	if partition, found := partitionOf[slot.Link]; found && pattern == in.CPUPattern {
		return &partition
	}
	return nil
}
