package lnet

import (
	"net/netip"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/nid"
)

func TestOnlyAWorkingLinkIsForsaken(t *testing.T) {
	for _, tt := range []struct {
		name        string
		givenUp, up bool
		address     string
		want        int
	}{
		{"given up though it works", true, true, "10.0.0.5/24", 1},
		{"in use", false, true, "10.0.0.5/24", 0},
		{"really down", true, false, "10.0.0.5/24", 0},
		{"with another address", true, true, "10.0.0.6/24", 0},
	} {
		state := State{
			Interfaces: []Interface{{NID: nid.NID{Host: "10.0.0.5", Net: nid.Net{Type: nid.TCP}}, Link: "eth0", GivenUp: tt.givenUp}},
			Links:      []Link{{Name: "eth0", Up: tt.up, Addresses: []netip.Prefix{netip.MustParsePrefix(tt.address)}}},
		}
		if got := state.Forsaken(); len(got) != tt.want {
			t.Errorf("a link that is %s: Forsaken() = %v; want %d", tt.name, got, tt.want)
		}
	}
}
