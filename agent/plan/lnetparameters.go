package plan

import (
	"regexp"
	"slices"
	"strings"

	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/nid"
)

// networkPattern finds "tcp1" or "tcp1(eth0,eth1)" in the module parameters networks and ip2nets.
var networkPattern = regexp.MustCompile(`([a-z][a-z0-9]*)\s*(?:\(([^)]*)\))?`)

// cpuList is the "[0,1]" that may follow a link.
var cpuList = regexp.MustCompile(`\[[^\]]*\]`)

// namedNetworks returns the networks that the text of those parameters names, with their links.
func namedNetworks(parameters string) (networks []Network) {
	for _, match := range networkPattern.FindAllStringSubmatch(cpuList.ReplaceAllString(parameters, ""), -1) {
		if net, err := nid.ParseNet(match[1]); err == nil {
			links := strings.Fields(strings.ReplaceAll(match[2], ",", " "))
			networks = append(networks, Network{Net: net, Links: links})
		}
	}
	return networks
}

// UnusableLinks returns the links that the module parameters networks and ip2nets name, and that LNet cannot use.
func UnusableLinks(parameters string, found lnet.State) (unusable []string) {
	in := LNetInput{State: found}
	for _, network := range namedNetworks(parameters) {
		for _, link := range network.Links {
			if in.linkFault(Slot{Net: network.Net, Link: link}).Reason != "" {
				unusable = appendNew(unusable, link)
			}
		}
	}
	return unusable
}

// MadeByOthers names the interfaces and routes that come neither from the agent nor from the module's parameters.
func (in LNetInput) MadeByOthers(networkParameters, routeParameter string) (names []string) {
	networks := namedNetworks(networkParameters)
	for _, ni := range in.State.Interfaces {
		_, owned := in.owned(ni)
		fromParameters := slices.ContainsFunc(networks, func(n Network) bool {
			return n.Net == ni.NID.Net && (len(n.Links) == 0 || slices.Contains(n.Links, ni.Link))
		})
		if !owned && !fromParameters {
			names = append(names, ni.NID.String()+" on "+ni.Link)
		}
	}
	routed := namedNetworks(routeParameter)
	for _, route := range in.State.Routes {
		if !in.ownsRoute(route) && !slices.ContainsFunc(routed, func(n Network) bool { return n.Net == route.Net }) {
			names = append(names, "the route to "+route.Net.String()+" through "+route.Gateway.String())
		}
	}
	return names
}
