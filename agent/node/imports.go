package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

// detailPeriod is how often the costlier files are read too.
const detailPeriod = 15 * time.Second

func (l *loop) readImports(m *attachment) {
	w := m.watch
	if !l.mayStart(&w.read) {
		return
	}
	handle, detailed := m.handle(), l.now.Sub(w.detailedAt) >= detailPeriod
	var claimed []lustre.Instance
	for _, other := range l.mounts {
		if other != m {
			claimed = append(claimed, other.record.Instance)
		}
	}
	mounted, begun := m.presence == plan.Present, l.now
	l.startRoutine(&w.read, 10*time.Second, func(ctx context.Context) func() {
		var client lustre.Client
		var err error
		if handle.Instance.ID == "" {
			query := handle
			if !mounted {
				query.Path = ""
			}
			handle.Instance, err = l.host.Clients.Identify(ctx, query, claimed)
		}
		if err == nil {
			client, err = l.host.Clients.Read(ctx, handle, detailed)
		}
		took := time.Since(begun)
		return func() {
			if m.watch != w || errors.Is(err, context.Canceled) {
				return
			}
			if mounted && m.presence == plan.Present && (err == nil || errors.Is(err, os.ErrNotExist)) {
				l.noteInstance(m, handle.Instance, err == nil)
			}
			if w.readErr, w.read.next = err, l.after(time.Second); err == nil {
				l.applyImports(m, client, detailed)
				// On a node that is short of CPU, reading must not add to that.
				w.read.next = latest(w.read.next, l.now.Add(min(2*took, time.Second)))
			}
		}
	})
}

func (l *loop) noteInstance(m *attachment, instance lustre.Instance, exists bool) {
	if !exists {
		instance = lustre.Instance{}
	}
	if instance != m.record.Instance {
		l.editRecord(m, func(r *state.Mount) { r.Instance = instance })
	}
}

func (l *loop) applyImports(m *attachment, client lustre.Client, detailed bool) {
	w := m.watch
	if detailed {
		w.detailedAt = l.now
	} else {
		client.ServerVersion, client.IO = w.client.ServerVersion, w.client.IO
	}
	troubled := map[string]time.Time{}
	for i, imp := range client.Imports {
		if i < len(w.client.Imports) && w.client.Imports[i].Target == imp.Target && imp.Server == w.client.Imports[i].Server && !detailed {
			client.Imports[i].FailedOver = w.client.Imports[i].FailedOver
		}
		if !imp.State.Healthy() && !imp.Deactivated {
			if troubled[imp.Target] = w.troubled[imp.Target]; troubled[imp.Target].IsZero() {
				troubled[imp.Target] = l.now
			}
		}
	}
	l.noteEvictions(m, client.Imports)
	w.client, w.troubled, w.readAt = client, troubled, l.now

	// Reading costs time in proportion to the targets, so large file systems are read less often.
	cost := time.Duration(len(client.Imports)) * time.Millisecond
	switch {
	case len(troubled) == 0 && !w.judgement.Cut:
		w.read.next = l.after(max(4*time.Second, 15*cost))
	case w.standing.Reason == "":
		w.read.next = l.after(min(max(l.now.Sub(w.found)/4, 20*time.Millisecond), 500*time.Millisecond) + cost)
	default:
		w.read.next = l.after(400*time.Millisecond + cost)
	}
	l.again()
}

// noteEvictions reports those that are new in the imports' histories. What the first reading finds is an earlier agent's news.
func (l *loop) noteEvictions(m *attachment, imports []lustre.Import) {
	w := m.watch
	first := w.evictions == nil
	if first {
		w.evictions = map[string]int64{}
	}
	var by []string
	for _, imp := range imports {
		// The MGS holds no data, and evicts a client after every outage.
		if n := len(imp.Evictions); n > 0 && imp.Kind != snapshot.MGS && imp.Evictions[n-1] != w.evictions[imp.Target] {
			w.evictions[imp.Target], by = imp.Evictions[n-1], append(by, imp.Target)
		}
	}
	if len(by) > 0 && !first {
		m.counters.Evictions += uint64(len(by))
		w.evictedAt, w.evictedBy = l.now, fmt.Sprintf("evicted by %s; data that was not yet written there is lost", health.List(by))
		l.event(true, snapshot.Evicted, m.name, w.evictedBy)
	}
}
