package plan

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

var twoLinks = []lnet.Link{
	{Name: "eth0", Index: 2, Up: true, Addresses: []netip.Prefix{netip.MustParsePrefix("10.0.0.9/24")}},
	{Name: "eth1", Index: 3, Up: true, Addresses: []netip.Prefix{netip.MustParsePrefix("10.1.0.9/24")}},
}

func TestUnusableLinksAreNamed(t *testing.T) {
	for parameter, want := range map[string][]string{
		"tcp(eth0,eth1)":                        nil,
		"tcp0(eth0,eth2),o2ib1(ib0)[0,1]":       {"eth2", "ib0"},
		"tcp(eth0[0], bond0.12[1])":             {"bond0.12"},
		"tcp1(eth3) 10.0.0.[2-9]; tcp 10.1.*.*": {"eth3"},
	} {
		if got := UnusableLinks(parameter, lnet.State{Links: twoLinks}); !slices.Equal(got, want) {
			t.Errorf("UnusableLinks(%q) = %q; want %q", parameter, got, want)
		}
	}
}

func TestNamedNetworksReadsWhatWasWritten(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var want []Network
		var parts []string
		for range 1 + random.IntN(3) {
			network := Network{Net: nid.Net{Type: nid.TCP, Number: uint16(random.IntN(3))}}
			for range 1 + random.IntN(3) {
				network.Links = append(network.Links, fmt.Sprint("eth", random.IntN(9)))
			}
			want = append(want, network)
			parts = append(parts, fmt.Sprintf("%s(%s)", network.Net, strings.Join(network.Links, ",")))
		}
		text := strings.Join(parts, []string{",", ", "}[random.IntN(2)])
		if got := namedNetworks(text); !reflect.DeepEqual(got, want) {
			t.Fatalf("namedNetworks(%q) = %+v; want %+v", text, got, want)
		}
	}
}

func FuzzNamedNetworks(f *testing.F) {
	f.Add("tcp0(eth0,eth1),o2ib[0]")
	f.Fuzz(func(t *testing.T, text string) {
		for _, network := range namedNetworks(text) {
			if slices.Contains(network.Links, "") {
				t.Errorf("%q names an empty link", text)
			}
		}
	})
}

func TestInterfacesFromTheModulesParametersAreNotSomeoneElses(t *testing.T) {
	ni := func(number uint16, link string) lnet.Interface {
		return lnet.Interface{NID: nid.NID{Host: "10.0.0.9", Net: nid.Net{Type: nid.TCP, Number: number}}, Link: link}
	}
	in := LNetInput{
		State: lnet.State{Interfaces: []lnet.Interface{ni(0, "eth0"), ni(0, "eth1"), ni(1, "eth0"), ni(5, "eth0")}},
		Owned: state.LNet{Interfaces: []state.Interface{{Net: ni(1, "").NID.Net, Link: "eth0"}}},
	}
	if got, want := in.MadeByOthers("tcp0(eth0)", ""), []string{"10.0.0.9@tcp on eth1", "10.0.0.9@tcp5 on eth0"}; !slices.Equal(got, want) {
		t.Errorf("got %q; want %q", got, want)
	}
}

func TestAnEditAddsNoLinkUntilItsServerHasTakenAConnection(t *testing.T) {
	tcp := nid.Net{Type: nid.TCP}
	working, edited := nid.NID{Host: "10.0.0.1", Net: tcp}, nid.NID{Host: "10.1.0.1", Net: tcp}
	in := LNetInput{
		InUse: true,
		Owned: state.LNet{Interfaces: []state.Interface{{Net: tcp, Link: "eth0", Index: 2}}},
		State: lnet.State{
			Links:      twoLinks,
			Interfaces: []lnet.Interface{{NID: nid.NID{Host: "10.0.0.9", Net: tcp}, Link: "eth0"}},
			Egress:     map[netip.Addr]string{netip.MustParseAddr(working.Host): "eth0", netip.MustParseAddr(edited.Host): "eth1"},
		},
	}
	for doubtful, want := range map[bool]int{true: 0, false: 1} {
		in.Needs = []Need{{Servers: []nid.NID{working}}, {Servers: []nid.NID{edited}, Unreached: true, Doubtful: doubtful}}
		if added := LNet(in).AddInterfaces; len(added) != want {
			t.Errorf("doubtful %t: adds %+v; want %d", doubtful, added, want)
		}
	}
}
