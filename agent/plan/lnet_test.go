package plan

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

func mustNID(text string) nid.NID {
	id, err := nid.ParseNID(text)
	if err != nil {
		panic(err)
	}
	return id
}

func link(name string, index int, address string) lnet.Link {
	return lnet.Link{Name: name, Index: index, Up: true, Addresses: []netip.Prefix{netip.MustParsePrefix(address)}}
}

// bareNode has a decoy as its first link, and needs a server behind its second.
func bareNode() LNetInput {
	return LNetInput{
		Needs: []Need{{Key: "fs", Servers: []nid.NID{mustNID("10.0.0.1@tcp")}, Required: true}},
		State: lnet.State{
			Links:      []lnet.Link{link("eth0", 2, "192.0.2.5/24"), link("eth1", 3, "10.0.0.5/24"), link("ib0", 4, "10.9.0.5/24")},
			Egress:     map[netip.Addr]string{netip.MustParseAddr("10.0.0.1"): "eth1", netip.MustParseAddr("10.9.0.1"): "ib0"},
			EFADevices: []string{"rdmap0", "rdmap1"},
		},
	}
}

type edit func(*LNetInput)

func declare(networks ...v1.Network) edit {
	return func(in *LNetInput) { in.Settings = ParseLNet(v1.LNet{Networks: networks}) }
}

func has(id, link string, index int, owned bool) edit {
	return func(in *LNetInput) {
		in.State.Interfaces = append(in.State.Interfaces, lnet.Interface{NID: mustNID(id), Link: link, Up: true})
		if owned {
			in.Owned.Interfaces = append(in.Owned.Interfaces, state.Interface{Net: mustNID(id).Net, Link: link, Index: index})
		}
	}
}

var efa = declare(v1.Network{Name: "efa"})

func hasRules(in *LNetInput) { in.State.HasRules = true }

func inUse(in *LNetInput) { in.InUse = true }

func unreached(in *LNetInput) { in.Needs[0].Unreached = true }

func replaceStrays(in *LNetInput) { in.Settings.ReplaceStrays = true }

func summary(c LNetChanges) string {
	var words []string
	for _, ni := range c.DeleteInterfaces {
		words = append(words, "-"+ni.Link)
	}
	for _, route := range c.AddSourceRoutes {
		words = append(words, "table:"+route.Link)
	}
	for _, ni := range c.AddInterfaces {
		words = append(words, fmt.Sprintf("+%s(%s)", ni.Net, ni.Link))
	}
	for _, route := range c.AddRoutes {
		words = append(words, "route:"+route.Net.String())
	}
	for _, net := range c.AddPreferences {
		words = append(words, "prefer:"+net.String())
	}
	for range c.Waiting {
		words = append(words, "wait")
	}
	return strings.Join(words, " ")
}

func TestLNetPlans(t *testing.T) {
	const ok = snapshot.Configured
	for _, tt := range []struct {
		name    string
		edits   []edit
		changes string
		// reason is the verdict once the changes are made.
		reason snapshot.Reason
	}{
		{"the route chooses, not the first link", nil, "+tcp(eth1)", ok},
		{"no route, no interface", []edit{func(in *LNetInput) { clear(in.State.Egress) }}, "", snapshot.NoRouteToServer},
		{"a subnet chooses", []edit{declare(v1.Network{Name: "tcp", Subnets: []string{"10.0.0.0/16"}})}, "+tcp(eth1)", ok},
		{"one of two missing only degrades", []edit{declare(v1.Network{Name: "tcp", Interfaces: []string{"eth9", "eth1"}})}, "+tcp(eth1)", ok},
		{"a declared network with none", []edit{declare(v1.Network{Name: "o2ib", Interfaces: []string{"ib9"}})}, "+tcp(eth1)", snapshot.InterfaceMissing},
		{"efa comes after tcp", []edit{efa}, "+tcp(eth1) +efa(rdmap0) +efa(rdmap1)", ok},
		{"which is on the default route until a file system says", []edit{efa, func(in *LNetInput) {
			in.Needs = nil
			in.State.Egress[beyondTheNetwork] = "eth0"
		}}, "+tcp(eth0) +efa(rdmap0) +efa(rdmap1)", ok},
		{"and never without it", []edit{efa, func(in *LNetInput) { clear(in.State.Egress) }}, "", snapshot.InterfaceMissing},
		{"efa is preferred", []edit{efa, hasRules}, "+tcp(eth1) +efa(rdmap0) +efa(rdmap1) prefer:efa", ok},
		{"unless another is", []edit{declare(v1.Network{Name: "tcp", Preferred: true}, v1.Network{Name: "efa"}), hasRules},
			"+tcp(eth1) +efa(rdmap0) +efa(rdmap1) prefer:tcp", ok},
		{"the work of AWS's unit is adopted", []edit{
			efa, hasRules, has("10.0.0.5@tcp", "eth1", 3, false), has("0.5.1.0@efa", "rdmap1", 0, false),
			func(in *LNetInput) { in.State.Prioritized = []nid.Net{{Type: nid.EFA}} },
		}, "", ok},
		{"o2ib by route", []edit{func(in *LNetInput) { in.Needs[0].Servers[0] = mustNID("10.9.0.1@o2ib") }}, "+o2ib(ib0)", ok},
		{"two links on one subnet get tables", []edit{
			func(in *LNetInput) { in.State.Links[0] = link("eth0", 2, "10.0.0.6/24") },
			declare(v1.Network{Name: "tcp", Interfaces: []string{"eth0", "eth1"}}),
		}, "table:eth0 table:eth1 +tcp(eth0) +tcp(eth1)", ok},
		{"a routed network needs only its gateway's", []edit{func(in *LNetInput) {
			in.Needs[0].Servers[0] = mustNID("172.16.0.1@o2ib1")
			in.Settings = ParseLNet(v1.LNet{Routes: []v1.Route{{Network: "o2ib1", Gateway: "10.0.0.1@tcp"}}})
		}}, "+tcp(eth1) route:o2ib1", ok},
		{"someone else's is adopted", []edit{has("192.0.2.5@tcp", "eth0", 2, false)}, "", ok},
		{"and added to, never removed, if it does not reach", []edit{has("192.0.2.5@tcp", "eth0", 2, false), unreached}, "+tcp(eth1)", ok},
		{"a stray one is replaced on request", []edit{has("192.0.2.5@tcp", "eth0", 2, false), replaceStrays}, "-eth0 +tcp(eth1)", ok},
		{"but not under a mount", []edit{has("192.0.2.5@tcp", "eth0", 2, false), replaceStrays, inUse}, "wait", ok},
		{"nor a second rail", []edit{has("192.0.2.5@tcp", "eth0", 2, false), has("10.0.0.5@tcp", "eth1", 3, false), replaceStrays}, "", ok},
		{"nor a declared one", []edit{has("192.0.2.5@tcp", "eth0", 2, false), declare(v1.Network{Name: "tcp", Interfaces: []string{"eth0"}}), replaceStrays}, "", ok},
		{"nor one with routes of its own", []edit{has("192.0.2.5@tcp", "eth0", 2, false), replaceStrays, func(in *LNetInput) {
			in.State.SourceRouted = []netip.Addr{netip.MustParseAddr("192.0.2.5")}
		}}, "", ok},
		{"nor one on a network with no known server", []edit{has("10.9.0.5@o2ib", "ib0", 4, false), replaceStrays}, "+tcp(eth1)", ok},
		{"nor one whose link is down", []edit{has("192.0.2.5@tcp", "eth0", 2, false), replaceStrays, func(in *LNetInput) {
			in.State.Links[0].Up = false
		}}, "", snapshot.InterfaceDown},
		{"ours follows the route while nothing is mounted", []edit{has("192.0.2.5@tcp", "eth0", 2, true)}, "-eth0 +tcp(eth1)", ok},
		{"but not under a mount", []edit{has("192.0.2.5@tcp", "eth0", 2, true), inUse}, "", ok},
		{"a new address is followed", []edit{has("10.0.0.4@tcp", "eth1", 3, true)}, "-eth1 +tcp(eth1)", ok},
		{"but waits under a mount", []edit{has("10.0.0.4@tcp", "eth1", 3, true), inUse}, "wait", snapshot.AddressChanged},
		{"a replaced link with the same address is followed under one", []edit{has("10.0.0.5@tcp", "old0", 9, true), inUse}, "-old0 +tcp(eth1)", ok},
		{"a link that is down is waited for", []edit{has("10.0.0.5@tcp", "eth1", 3, true), func(in *LNetInput) {
			in.State.Links[1].Up = false
			clear(in.State.Egress)
		}}, "", snapshot.InterfaceDown},
	} {
		in := bareNode()
		for _, edit := range tt.edits {
			edit(&in)
		}
		changes := LNet(in)
		if got := summary(changes); got != tt.changes {
			t.Errorf("%s: changes %q; want %q", tt.name, got, tt.changes)
		}
		in.State = PreviewLNet(in.State, changes)
		if got := JudgeLNet(in); got.Reason != tt.reason {
			t.Errorf("%s: then %+v; want %s", tt.name, got.Verdict, tt.reason)
		}
	}
}

func TestAStrayInterfaceIsNamedOnceItHasFailed(t *testing.T) {
	stray := has("192.0.2.5@tcp", "eth0", 2, false)
	for _, tt := range []struct {
		name  string
		edits []edit
		named bool
	}{
		{"it may yet work", []edit{stray}, false},
		{"no server answers", []edit{stray, unreached}, true},
		{"ours was added beside it", []edit{stray, has("10.0.0.5@tcp", "eth1", 3, true)}, true},
		{"it is on the right link, and the server is down", []edit{has("10.0.0.5@tcp", "eth1", 3, false), unreached}, false},
	} {
		in := bareNode()
		for _, edit := range tt.edits {
			edit(&in)
		}
		degraded := fmt.Sprint(JudgeLNet(in).Degraded)
		if named := strings.Contains(degraded, "192.0.2.5@tcp on eth0") && strings.Contains(degraded, "lnet.networks=tcp(eth1)"); named != tt.named {
			t.Errorf("%s: degraded by %s; it should be named: %t", tt.name, degraded, tt.named)
		}
	}
}
