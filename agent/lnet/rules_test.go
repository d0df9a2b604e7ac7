package lnet

import (
	"slices"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/nid"
)

func TestOnlyARuleForOneLocalNetworkIsAPreference(t *testing.T) {
	for net, size := range map[nid.Net]int{{Type: nid.EFA}: 80, tcp1: 92} {
		buffer := preferenceBuffer(net)
		if got := parsePreference(buffer[ruleSize:]); got != net || len(buffer) != size {
			t.Errorf("the rule for %s has %d bytes and reads as %q; want %d", net, len(buffer), got, size)
		}
	}
	forARange, withADestination := preferenceBody(tcp1), preferenceBody(tcp1)
	forARange[matchSize+4] = 3
	withADestination[len(withADestination)-2*matchSize+matchNetType] = byte(nid.TCP)
	for _, body := range [][]byte{nil, forARange, withADestination} {
		if got := parsePreference(body); got != (nid.Net{}) {
			t.Errorf("%x reads as a preference for %s", body, got)
		}
	}
}

func FuzzParsePreference(f *testing.F) {
	f.Add(preferenceBody(tcp1))
	f.Fuzz(func(t *testing.T, body []byte) {
		if net := parsePreference(body); net != (nid.Net{}) && !slices.Equal(preferenceBody(net), body) {
			t.Errorf("%x reads as %s", body, net)
		}
	})
}
