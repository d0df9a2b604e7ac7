package monitor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/agent/nid"
)

// startLookup returns the metadata probe of a mount.
func (m *Monitor) startLookup(in Input, w *watch) action.LookUp {
	var metadataServers []nid.NID
	for _, need := range w.servers(in.LNet) {
		if need.metadata {
			metadataServers = append(metadataServers, need.id)
		}
	}
	w.lookupBegun = in.Now
	w.lookupServer = nid.NID{}
	// With several metadata servers there is no telling which one a lookup goes to.
	if len(metadataServers) == 1 {
		w.lookupServer = metadataServers[0]
		s := m.servers.byID[w.lookupServer]
		s.Server = s.Ask(in.Now)
	}
	lookup := action.LookUp{Key: w.subject.Key.Path, Mount: w.handle()}
	if w.isForeign() {
		lookup.Mount.Path = ""
	}
	return lookup
}

func (m *Monitor) afterLookup(clock decide.Clock, w *watch, result action.LookedUp) {
	err := result.Err
	switch {
	case errors.Is(err, context.Canceled):
		return
	case errors.Is(err, isolate.ErrNoChild):
		m.trouble = err
		return
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, isolate.ErrBusy):
		err = fmt.Errorf("a lookup takes longer than %s", health.LookupTimeout)
	}
	w.counters.Probes++
	w.lookupErr = err
	if err != nil {
		w.counters.ProbeFailures++
		w.lookupFailures++
		w.nextReadAt = time.Time{}
		return
	}
	w.provedAt = w.lookupBegun
	w.lookupFailures = 0
	w.counters.LastProbeSeconds = result.Took.Seconds()
	w.counters.ProbeSeconds += result.Took.Seconds()
	if s := m.servers.byID[w.lookupServer]; s != nil {
		m.answered(s, clock.Now)
	}
}
