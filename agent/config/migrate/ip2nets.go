package migrate

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/config/internal/input"
	"github.com/lustre-agent/lustre-agent/agent/nid"
)

// A rule of ip2nets gives its networks to the hosts that have an address in its ranges, and nothing to the others.
// A resource's subnets choose interfaces, and every node must have one. So only a rule for all hosts converts exactly.

var (
	anyAddress    = regexp.MustCompile(`^((\*|\[0-255\])\.){3}(\*|\[0-255\])$`)
	wholeSubnet   = regexp.MustCompile(`^((?:\d+\.){1,3})\*(\.\*)*$`)
	interfaceList = regexp.MustCompile(`\([^()]*\)`)
)

// addIP2NetsOption reads the lnet module's parameter: `networks range...; ...`.
func (im *importer) addIP2NetsOption(at place, text string) {
	converted := map[string]bool{}
	for _, rule := range splitRules(text) {
		fields := strings.Fields(rule)
		if len(fields) == 1 {
			im.failf(at, `ip2nets: %.100q has no addresses; write it like ip2nets="tcp0(eth0) 10.0.0.*", in double quotes`, rule)
			continue
		}
		names := interfaceList.ReplaceAllString(partitions.ReplaceAllString(fields[0], ""), "")
		networks := canonicalNetworks(strings.Split(names, ","))
		switch {
		case slices.ContainsFunc(networks, func(name string) bool { return converted[name] }):
			im.notef(at, "left out the rule %.100q: an earlier one for %s always matches", rule, networks[0])
		case im.holdsEverywhere(at, rule, networks, fields[1:]):
			for _, name := range networks {
				converted[name] = true
			}
			im.addNetworkList(at, fields[0])
		}
	}
}

// addIP2NetsEntry reads a rule of lnet.conf.
func (c lnetConf) addIP2NetsEntry(entry *yaml.Node) {
	name := input.Scalar(entry, "net-spec")
	ranges := append(numberedValues(input.Lookup(entry, "ip-range")), strings.Fields(input.Scalar(entry, "ip-range"))...)
	rule := strings.Join(append([]string{name}, ranges...), " ")
	switch {
	case name == "":
		c.failf(c.at(entry), "the rule has no net-spec; add one, like `- net-spec: tcp`")
		return
	case input.Lookup(entry, "interfaces") == nil:
		// With no interfaces, lnetctl takes all that are in the ranges.
		c.leaveOutRule(c.at(entry), rule, canonicalNetworks([]string{name}), ranges)
		return
	case len(ranges) > 0 && !c.holdsEverywhere(c.at(entry), rule, canonicalNetworks([]string{name}), ranges):
		return
	}
	if c.addNetwork(c.at(entry), name, nil) == nil {
		return
	}
	for _, pair := range input.Pairs(entry) {
		if pair.Key.Value != "net-spec" && pair.Key.Value != "ip-range" {
			c.addInterfaceSetting(name, pair)
		}
	}
}

func canonicalNetworks(names []string) []string {
	for i, name := range names {
		if network, err := nid.ParseNet(name); err == nil {
			names[i] = network.String()
		}
	}
	return names
}

// holdsEverywhere leaves a rule out if it chooses hosts, or is the fallback for the hosts that such a rule did not choose.
func (im *importer) holdsEverywhere(at place, rule string, networks, ranges []string) bool {
	isFallback := slices.ContainsFunc(networks, func(name string) bool { return im.client.onSomeHosts[name] })
	if !isFallback && slices.ContainsFunc(ranges, anyAddress.MatchString) {
		return true
	}
	im.leaveOutRule(at, rule, networks, ranges)
	return false
}

func (im *importer) leaveOutRule(at place, rule string, networks, ranges []string) {
	if im.client.onSomeHosts == nil {
		im.client.onSomeHosts = map[string]bool{}
	}
	for _, name := range networks {
		im.client.onSomeHosts[name] = true
	}
	example := ""
	if subnet, ok := subnetOf(ranges); ok {
		example = fmt.Sprintf(", like {name: %.20s, subnets: [%s]}", networks[0], subnet)
	}
	im.notef(at, "left out the ip2nets rule %.100q: it goes by each host's addresses. "+
		"Set lnet.networks[].subnets%s, in a LustreClientConfig whose nodeSelector chooses the hosts that have them", rule, example)
}

// subnetOf converts one range such as 10.0.*.*.
func subnetOf(ranges []string) (string, bool) {
	if len(ranges) != 1 || strings.Count(ranges[0], ".") != 3 {
		return "", false
	}
	match := wholeSubnet.FindStringSubmatch(ranges[0])
	if match == nil {
		return "", false
	}
	return fmt.Sprintf("%s/%d", strings.ReplaceAll(ranges[0], "*", "0"), 8*strings.Count(match[1], ".")), true
}

// dropRoutesOfSomeHosts leaves out the routes that hold only on the hosts that a rule chose, or did not.
func (im *importer) dropRoutesOfSomeHosts() {
	lnet := &im.client.spec.LNet
	lnet.Routes = slices.DeleteFunc(lnet.Routes, func(route v1.Route) bool {
		gateway, _ := nid.ParseNID(route.Gateway)
		depends := im.client.onSomeHosts[route.Network] || im.client.onSomeHosts[gateway.Net.String()]
		if depends {
			im.notef(im.client.from, "left out the route to %s through %q: it depends on an ip2nets rule that was left out",
				route.Network, route.Gateway)
		}
		return depends
	})
}
