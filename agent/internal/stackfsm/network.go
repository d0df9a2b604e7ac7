package stackfsm

import (
	"reflect"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const (
	// linkQuiet gathers the burst of events that comes with each pod's network.
	linkQuiet = 300 * time.Millisecond
	// Reviving a link raises a link event, which brings the next look. If that does not help, it must slow down.
	eagerRevivals = 10
	revivalPause  = 10 * time.Second
)

// network schedules the looks at LNet.
type network struct {
	looking bool
	// asked is the input of the last look.
	asked     plan.LNetInput
	startedAt time.Time
	nextAt    time.Time
	// stale says that something has changed since the last look started.
	stale bool
	// listed says that the last look could list the superblocks.
	listed bool
	// err is why the last look failed.
	err error
	// revivals counts the looks in a row that found a link given up.
	revivals  int
	revivedAt time.Time
}

// Invalidate notes that a link, a route or the set of superblocks has changed.
func (s *Stack) Invalidate() { s.network.stale = true }

// Fresh reports whether Superblocks was listed after the last change.
func (s *Stack) Fresh() bool { return s.network.listed && s.Looked() }

// Looked reports whether LNet has been looked at since the last change.
func (s *Stack) Looked() bool { return !s.network.stale && !s.network.looking }

func (s *Stack) loseLNet() {
	s.Phase = Loading
	s.LNet = plan.LNetStatus{}
	s.network.err = nil
	s.traffic = traffic{}
}

func (s *Stack) configureLNet(in Input, out *decide.Decision) {
	n := &s.network
	becameFree := n.asked.InUse && !in.LNet.InUse
	n.asked.InUse = n.asked.InUse || in.LNet.InUse
	if !s.hasLNet() || n.looking {
		return
	}
	dueAt := n.nextAt
	switch {
	case s.LNet.Reason == "", becameFree, !reflect.DeepEqual(in.LNet.Needs, n.asked.Needs), !reflect.DeepEqual(in.LNet.Settings, n.asked.Settings):
		dueAt = in.Now
	case n.stale:
		dueAt = n.startedAt.Add(linkQuiet)
	}
	if !in.Due(dueAt) {
		out.WakeBy(dueAt)
		return
	}
	revive := n.revivals < eagerRevivals || in.Due(n.revivedAt.Add(revivalPause))
	if revive {
		n.revivedAt = in.Now
	}
	n.asked = in.LNet
	n.begin(in.Now)
	out.Start = action.ConfigureLNet{Input: in.LNet, MissingDrivers: s.Modules.MissingDrivers, Watched: in.Watched, Revive: revive}
}

func (n *network) begin(now time.Time) {
	n.looking = true
	n.stale = false
	n.startedAt = now
}

func (s *Stack) afterLook(clock decide.Clock, seen action.LNetSeen, out *decide.Decision) {
	n := &s.network
	n.looking = false
	n.listed = seen.ListErr == nil
	if n.listed {
		s.Superblocks = seen.Superblocks
	}
	n.revivals++
	if !seen.GaveUpLinks {
		n.revivals = 0
	}
	status := seen.Status
	n.err = seen.Err
	if seen.Err != nil {
		// A look that failed is no news, so what worked is taken to work still.
		status = s.LNet
		if !status.Ready {
			status.Verdict = LNetFailed(seen.Err)
		}
	}
	n.nextAt = clock.After(decide.CalmPeriod)
	if !status.Ready || len(status.Degraded) > 0 || !n.listed || n.err != nil {
		n.nextAt = clock.BackOff(2, decide.CalmPeriod)
	}
	if !s.hasLNet() || status.Reason == "" {
		return
	}
	if !status.Ready && status.Reason != s.LNet.Reason {
		out.Warn(status.Reason, "", status.Message)
	}
	s.LNet = status
	s.traffic.observe(clock.Now, status)
	s.Port = seen.Port
}

// LNetFailed is the verdict on an error that has no cause of its own.
func LNetFailed(err error) snapshot.Verdict {
	return health.Fault(snapshot.LNetFailed, err.Error(), "read this node's kernel log for LNet's complaint")
}
