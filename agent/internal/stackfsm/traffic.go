package stackfsm

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// LNet counts bytes only for the whole node, and messages for each interface. So the networks are compared by their
// messages, and only over a time in which data outnumbers pings.
const (
	leastData     = 32 << 20
	longestSample = time.Minute
	// A network carries data if it has at least one message in so many.
	carrierShare = 4
)

// traffic finds out which networks carry the data.
type traffic struct {
	// start is LNet as it was when the present sample began.
	start     plan.LNetStatus
	startedAt time.Time
	// carriers are those of the last sample that had enough data.
	carriers []string
}

func (t *traffic) observe(now time.Time, status plan.LNetStatus) {
	bytes := func(s plan.LNetStatus) uint64 { return s.Traffic.SentBytes + s.Traffic.ReceivedBytes }
	switch {
	case status.Preferred != t.start.Preferred:
		t.carriers = nil
	case !slices.Equal(status.Interfaces, t.start.Interfaces), bytes(status) < bytes(t.start):
		// Some counts have started again.
	case bytes(status)-bytes(t.start) >= leastData:
		t.carriers = carriersOf(t.start.Messages, status.Messages)
	case now.Sub(t.startedAt) < longestSample:
		return
	}
	t.start = status
	t.startedAt = now
}

func carriersOf(before, now map[nid.Net]uint32) (carriers []string) {
	var total uint64
	for net, count := range now {
		total += uint64(count - before[net])
	}
	for net, count := range now {
		if messages := uint64(count - before[net]); messages > 0 && messages*carrierShare >= total {
			carriers = append(carriers, net.String())
		}
	}
	slices.Sort(carriers)
	return carriers
}

// Carriers are the networks that carried the last data. There are none until some has moved.
func (s *Stack) Carriers() []string { return s.traffic.carriers }

// withCarriers names the networks that carry the data, where the node has a choice.
func (s *Stack) withCarriers(verdict snapshot.Verdict) snapshot.Verdict {
	carriers, preferred := s.traffic.carriers, s.LNet.Preferred
	if !verdict.Ready || len(carriers) == 0 || len(s.LNet.Messages) < 2 {
		return verdict
	}
	verdict.Message += "; data goes over " + strings.Join(carriers, " and ")
	others := slices.DeleteFunc(slices.Clone(carriers), func(name string) bool { return name == preferred })
	if preferred == "" || len(others) == 0 {
		return verdict
	}
	return decide.Degrade(verdict, snapshot.PreferredNetworkUnused, fmt.Sprintf(
		"data goes over %s, though %s is preferred; check that the servers are on %[2]s, that it reaches them, and that peer discovery is on",
		health.List(others), preferred))
}
