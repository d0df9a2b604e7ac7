package node

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/plan"
)

const probeJitter = 100 * time.Millisecond

// prober holds the node to one probe a second, however many targets it has.
// Only the first ping of an MGS and the first lookup in a mount go at once, as part of mounting.
type prober struct {
	next      time.Time
	socketsAt time.Time
}

// candidates are the probes that could be sent now.
type candidates struct {
	due  []health.Due
	send []func()
}

func (c *candidates) add(last time.Time, period time.Duration, send func()) {
	c.due, c.send = append(c.due, health.Due{Last: last, Period: period}), append(c.send, send)
}

func (l *loop) probe() {
	var c candidates
	if l.stack.networkUp && l.network.status.Reason != "" && !l.drain.job.running {
		l.offerPings(&c)
	}
	for _, m := range l.mounts {
		if m.presence == plan.Present && !m.unmounting && m.record.Instance.ID != "" && !l.tearingDown {
			l.offerLookup(&c, m)
			l.offerSpace(&c, m)
		}
	}
	index, firstDue := health.Pick(l.now, c.due)
	switch {
	case len(c.due) == 0:
	case index < 0:
		l.due(latest(firstDue, l.prober.next))
	case l.due(l.prober.next):
		l.prober.next = l.now.Add(time.Second + rand.N(probeJitter))
		l.due(l.prober.next)
		c.send[index]()
	}
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (l *loop) offerPings(c *candidates) {
	others := 0
	for _, s := range l.servers {
		if !s.metadata {
			others++
		}
	}
	for id, s := range l.servers {
		switch {
		case s.ping.running:
		case id.Net.Type == nid.Loopback:
			s.Server = s.Answer(l.now)
		case s.awaited && s.pings == 0:
			l.ping(id, s)
		case s.awaited:
			c.add(s.pingedAt, health.UrgentPeriod, func() { l.ping(id, s) })
		case !l.due(s.ping.next):
		default:
			// A server that is new to the agent waits its turn, behind any that is in doubt.
			last := latest(latest(s.pingedAt, s.Heard), l.started.Add(-time.Minute))
			c.add(last, health.PingPeriod(s.Server, l.now, s.metadata, others), func() { l.ping(id, s) })
		}
	}
}

func (l *loop) offerLookup(c *candidates, m *attachment) {
	w := m.watch
	switch {
	case w.lookup.running, w.judgement.Cut, len(w.client.Imports) == 0:
	case w.lookupBegun.IsZero() && (!m.foreign || l.once):
		l.lookUpName(m)
	case !w.proved() || w.lookupFailures > 0:
		c.add(latest(w.lookupBegun, w.found), health.UrgentPeriod<<min(w.lookupFailures, 5), func() { l.lookUpName(m) })
	default:
		c.add(w.lookupBegun, health.LookupPeriod, func() { l.lookUpName(m) })
	}
}

// lookUpName sends the metadata probe.
func (l *loop) lookUpName(m *attachment) {
	w, handle, begun := m.watch, m.handle(), l.now
	if m.foreign {
		handle.Path = ""
	}
	var asked []*server
	for id, metadata := range l.serversOf(m) {
		if metadata {
			asked = append(asked, l.server(id))
		}
	}
	// With several metadata servers there is no telling which one a lookup goes to.
	if len(asked) != 1 {
		asked = nil
	}
	for _, s := range asked {
		s.Server = s.Ask(l.now)
	}
	w.lookupBegun = begun
	l.due(begun.Add(health.Overdue))
	l.startRoutine(&w.lookup, health.LookupTimeout, func(ctx context.Context) func() {
		err := l.host.Clients.Probe(ctx, m.key, handle)
		took := time.Since(begun)
		if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, isolate.ErrBusy) {
			err = fmt.Errorf("a lookup takes longer than %s", health.LookupTimeout)
		}
		return func() {
			if errors.Is(err, context.Canceled) {
				return
			}
			m.counters.Probes++
			if w.lookupErr = err; err != nil {
				m.counters.ProbeFailures++
				w.lookupFailures++
				w.read.next = time.Time{}
				return
			}
			if w.provedAt.IsZero() {
				l.log.Info("the first probe has passed", "stage", m.name, "took", took.Round(time.Millisecond))
			}
			w.provedAt, w.lookupFailures = begun, 0
			m.counters.LastProbeSeconds = took.Seconds()
			m.counters.ProbeSeconds += took.Seconds()
			for _, s := range asked {
				l.answered(s)
			}
		}
	})
}
