package stackfsm

import (
	"slices"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func TestCarriersAreJudgedOnlyWhileDataMoves(t *testing.T) {
	var s Stack
	now := time.Unix(0, 0)
	var bytes uint64
	// The counts are about to wrap.
	tcp, efa := ^uint32(0)-10, ^uint32(0)-10
	for _, step := range []struct {
		name          string
		mib           uint64
		tcp, efa      uint32
		carriers      []string
		expectWarning bool
	}{
		{name: "the first look"},
		{name: "pings", tcp: 60},
		{name: "data over efa", mib: 100, tcp: 60, efa: 400, carriers: []string{"efa"}},
		{name: "pings again", tcp: 60, carriers: []string{"efa"}},
		{name: "data over both", mib: 100, tcp: 200, efa: 200, carriers: []string{"efa", "tcp"}, expectWarning: true},
		{name: "data over tcp", mib: 100, tcp: 400, carriers: []string{"tcp"}, expectWarning: true},
	} {
		now = now.Add(longestSample)
		bytes += step.mib << 20
		tcp += step.tcp
		efa += step.efa
		s.LNet = plan.LNetStatus{Messages: map[nid.Net]uint32{{Type: nid.TCP}: tcp, {Type: nid.EFA}: efa}}
		s.LNet.Verdict = snapshot.Verdict{Ready: true, Reason: snapshot.Configured}
		s.LNet.Preferred = "efa"
		s.LNet.Traffic.SentBytes = bytes
		s.traffic.observe(now, s.LNet)
		warns := slices.ContainsFunc(s.LNetVerdict().Degraded, func(i snapshot.Impairment) bool { return i.Reason == snapshot.PreferredNetworkUnused })
		if !slices.Equal(s.Carriers(), step.carriers) || warns != step.expectWarning {
			t.Errorf("%s: the carriers are %v, with %+v; want %v", step.name, s.Carriers(), s.LNetVerdict(), step.carriers)
		}
	}
}
