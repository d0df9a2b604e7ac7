package monitor

import (
	"context"
	"errors"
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
	readPeriod   = 4 * time.Second
	detailPeriod = 15 * time.Second
	// maxReconnects bounds the reconnects that the agent asks for after one outage.
	// Each names a server, so going on would keep Lustre from trying that server's failover partner.
	maxReconnects = 5
)

func (w *watch) afterRead(clock decide.Clock, read action.ImportsRead, out *decide.Decision) {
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
	} else {
		client = withDetails(client, w.client)
	}
	w.noteTrouble(clock.Now, client.Imports)
	w.noteEvictions(clock.Now, client.Imports, out)
	w.client = client
	w.needs = serversIn(client.Imports)
	w.readAt = clock.Now
	// On a node that is short of CPU, reading must not add to that.
	w.nextReadAt = latest(clock.After(w.readDelay(clock.Now)), clock.Now.Add(min(2*read.Took, time.Second)))
}

// withDetails carries over what only a detailed read finds.
func withDetails(client, earlier lustre.Client) lustre.Client {
	client.ServerVersion = earlier.ServerVersion
	client.IO = earlier.IO
	for i := range min(len(client.Imports), len(earlier.Imports)) {
		if now, before := &client.Imports[i], earlier.Imports[i]; now.Target == before.Target && now.Server == before.Server {
			now.FailedOver = before.FailedOver
		}
	}
	return client
}

func serversIn(imports []lustre.Import) []serverNeed {
	var needs []serverNeed
	index := map[nid.NID]int{}
	for _, imp := range imports {
		if imp.Server == (nid.NID{}) || imp.Deactivated {
			continue
		}
		if _, listed := index[imp.Server]; !listed {
			index[imp.Server] = len(needs)
			needs = append(needs, serverNeed{id: imp.Server})
		}
		if imp.Kind == snapshot.MDT {
			needs[index[imp.Server]].metadata = true
		}
	}
	return needs
}

func (w *watch) isCalm() bool { return len(w.troubled) == 0 && !w.judgement.Cut }

func (w *watch) readDelay(now time.Time) time.Duration {
	// Reading costs time in proportion to the targets, so large file systems are read less often.
	cost := time.Duration(len(w.client.Imports)) * time.Millisecond
	switch {
	case w.isCalm():
		return max(readPeriod, 15*cost)
	case !w.hasVerdict():
		// A new mount connects within moments.
		return min(max(now.Sub(w.found)/4, 20*time.Millisecond), 500*time.Millisecond) + cost
	}
	return 400*time.Millisecond + cost
}

func (w *watch) noteTrouble(now time.Time, imports []lustre.Import) {
	troubled := map[string]time.Time{}
	for _, imp := range imports {
		if imp.State.Healthy() || imp.Deactivated {
			continue
		}
		since, known := w.troubled[imp.Target]
		if !known {
			since = now
		}
		troubled[imp.Target] = since
	}
	w.troubled = troubled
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
		if last := imp.Evictions[len(imp.Evictions)-1]; last != w.evictions[imp.Target] {
			w.evictions[imp.Target] = last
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

// toReconnect returns the disconnected targets whose server has just come back. They need not wait for Lustre's timer.
func (w *watch) toReconnect(now time.Time, servers map[nid.NID]health.Server) (targets []lustre.Import) {
	if !slices.ContainsFunc(w.needs, func(need serverNeed) bool { return servers[need.id].JustReturned(now) }) {
		w.reconnects = 0
		return nil
	}
	if w.reconnects == maxReconnects || w.isForeign() {
		return nil
	}
	for _, imp := range w.client.Imports {
		if imp.State == lustre.Disconnected && imp.Kind != snapshot.MGS && servers[imp.Server].JustReturned(now) {
			targets = append(targets, imp)
		}
	}
	return targets
}

func (w *watch) afterReconnect(clock decide.Clock) {
	w.nextReconnectAt = clock.After(time.Second)
	w.nextReadAt = clock.After(100 * time.Millisecond)
}
