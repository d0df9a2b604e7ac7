package monitor

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"slices"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const (
	// readPeriod is how often the connections of a healthy mount are read, and detailPeriod the costlier files.
	readPeriod         = 4 * time.Second
	detailPeriod       = 15 * time.Second
	troubledReadPeriod = 400 * time.Millisecond
	// recheckDelay is how long a server may take to commit that a client has disconnected. If it fails before that, its
	// recovery waits for the client, and so an import that the agent woke must not sleep through it.
	recheckDelay = 8 * time.Second
	// freshReply is less than a server must be silent to be lost. A read can find a change that is older than the loss.
	freshReply = 2 * time.Second
)

func (m *Monitor) afterRead(clock decide.Clock, w *watch, read action.ImportsRead, out *decide.Decision) {
	if errors.Is(read.Err, context.Canceled) {
		return
	}
	w.readErr = read.Err
	if read.Err != nil {
		if errors.Is(read.Err, os.ErrNotExist) {
			w.replaced = w.replaced || w.readAt.IsZero() && w.instance.ID != ""
			w.instance = lustre.Instance{}
		}
		w.nextReadAt = clock.After(time.Second)
		return
	}
	if w.isMounted() {
		w.instance = read.Instance
	}
	client := read.Client
	if read.Detailed {
		w.detailedAt = clock.Now
		w.requests.Observe(clock.Now, client.Imports, client.Requests)
	} else {
		client.ServerVersion = w.client.ServerVersion
		client.IO = w.client.IO
	}
	w.noteEvictions(clock.Now, client.Imports, out)
	m.observeTargets(clock, w, client.Imports, read.Took)
	w.client = client
	w.readAt = clock.Now
	w.patientSince = clock.Now
	// On a node that is short of CPU, reading must not add to that.
	w.nextReadAt = latest(clock.After(m.readDelay(clock.Now, w)), clock.Now.Add(min(2*read.Took, time.Second)))
}

// observeTargets takes in a read that took so long, and passes on to the servers what it says of them.
func (m *Monitor) observeTargets(clock decide.Clock, w *watch, imports []lustre.Import, took time.Duration) {
	known := w.byName
	targets := make([]*target, len(imports))
	w.byName = make(map[string]*target, len(imports))
	var returned []*target
	for i, imp := range imports {
		t := known[imp.Target]
		if t == nil {
			t = newTarget(imp, m.sharedTarget(clock, w.identity+" "+imp.Target))
			if w.thorough && imp.State == lustre.Idle && !imp.Deactivated {
				t.newsAt = clock.Now
			}
		}
		targets[i] = t
		w.byName[imp.Target] = t

		wasLost := t.isLost()
		wentIdle := imp.State == lustre.Idle && t.State != lustre.Idle
		replied := t.observe(clock.Now.Add(-took), imp)
		if replied && wasLost {
			returned = append(returned, t)
		}
		switch s := m.servers.byID[imp.Server]; {
		case s == nil:
		case replied && imp.SinceReply <= freshReply:
			m.answered(s, clock.Now)
		case imp.State == lustre.Full && imp.SinceReply > 0:
			s.Server = s.HeardAgo(clock.Now, imp.SinceReply+took)
		case wentIdle && clock.Now.Sub(t.promptedAt) < 3*checkPeriod:
			s.recheckAt = clock.Now.Add(recheckDelay)
		}
	}
	w.targets = targets
	m.spreadReturns(clock.Now, returned)
}

// sharedTarget gives a new target a place in the order of the checks that differs from node to node, so that a fleet
// soon covers them all.
func (m *Monitor) sharedTarget(clock decide.Clock, key string) *sharedTarget {
	if m.shared[key] == nil {
		m.shared[key] = &sharedTarget{}
	}
	shared := m.shared[key]
	if shared.checkedAt.IsZero() {
		hash := fnv.New32a()
		_, _ = fmt.Fprint(hash, key, clock.Seed)
		shared.checkedAt = clock.Now.Add(-checkPeriod - time.Duration(hash.Sum32()))
	}
	return shared
}

// serversOf returns the servers that some targets are on and, for those in trouble, the ones that they may move to.
func serversOf(targets []*target, servers map[nid.NID]health.Server) []serverNeed {
	var needs []serverNeed
	index := map[nid.NID]int{}
	need := func(id nid.NID) *serverNeed {
		if _, listed := index[id]; !listed {
			index[id] = len(needs)
			needs = append(needs, serverNeed{id: id})
		}
		return &needs[index[id]]
	}
	for _, t := range targets {
		if t.server == (nid.NID{}) || t.Deactivated {
			continue
		}
		own := need(t.server)
		own.inUse = true
		own.metadata = own.metadata || t.Kind == snapshot.MDT
		if t.isLost() || t.State == lustre.Disconnected || servers[t.server].Lost {
			for _, id := range t.servers {
				need(id).partner = true
			}
		}
	}
	return needs
}

func (w *watch) isCalm() bool {
	return !w.judgement.Cut && !slices.ContainsFunc(w.targets, (*target).isTroubled)
}

func (m *Monitor) readDelay(now time.Time, w *watch) time.Duration {
	// Reading costs time in proportion to the targets, so large file systems are read less often.
	cost := time.Duration(len(w.client.Imports)) * time.Millisecond
	switch {
	case w.isCalm():
		return max(readPeriod, 15*cost)
	case !w.hasVerdict():
		// A new mount connects within moments.
		return min(max(now.Sub(w.found)/4, 20*time.Millisecond), 500*time.Millisecond) + cost
	case m.isFollower(w):
		return max(readPeriod, 15*cost)
	}
	return troubledReadPeriod + cost
}

// isFollower reports whether a mount has only losses that an earlier mount of its file system has too.
// That one is watched closely, and passes on its news.
func (m *Monitor) isFollower(w *watch) bool {
	leader := m.watches[slices.IndexFunc(m.watches, func(other *watch) bool {
		return other == w || other.identity == w.identity && other.mayBeAsked() && !other.isCalm()
	})]
	return leader != w && !slices.ContainsFunc(w.targets, func(t *target) bool {
		ahead := leader.byName[t.Target]
		return t.isTroubled() && (!t.isLost() || ahead == nil || !ahead.isLost())
	})
}

// noteEvictions reports those that are new in the imports' histories. What the first read finds is an earlier agent's news.
func (w *watch) noteEvictions(now time.Time, imports []lustre.Import, out *decide.Decision) {
	first := w.evictions == nil
	if first {
		w.evictions = map[string]int64{}
	}
	var by []string
	for _, imp := range imports {
		// The MGS holds no data, and evicts a client after every outage.
		if len(imp.Evictions) == 0 || imp.Kind == snapshot.MGS {
			continue
		}
		last := imp.Evictions[len(imp.Evictions)-1]
		if last == w.evictions[imp.Target] {
			continue
		}
		w.evictions[imp.Target] = last
		// A server that fails just after a check has no record of the connection, and evicts it. Nothing was at stake.
		if t := w.byName[imp.Target]; t == nil || !t.isLost() || t.wokenAt.IsZero() {
			by = append(by, imp.Target)
		}
	}
	if len(by) == 0 || first {
		return
	}
	w.counters.Evictions += uint64(len(by))
	w.evictedAt = now
	w.evictedBy = "evicted by " + health.List(by) + "; data that was not yet written there is lost"
	name := w.subject.FileSystem
	if w.isForeign() {
		name = w.subject.Key.Path
	}
	out.Warn(snapshot.Evicted, name, w.evictedBy)
}
