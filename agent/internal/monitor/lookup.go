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

// sharedProofLife is how much later than one mount another may come out of an outage, and still share its lookup.
const sharedProofLife = 5 * time.Second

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
	case errors.Is(err, context.DeadlineExceeded) && m.wasStarved(w.probe(lookUp), health.LookupTimeout):
		w.lookupStarved = true
		return
	case errors.Is(err, isolate.ErrBusy) && w.lookupStarved:
		// The lookup that had no fair chance has not ended yet.
		return
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, isolate.ErrBusy):
		err = fmt.Errorf("a lookup takes longer than %s", health.LookupTimeout)
	}
	w.lookupStarved = false
	w.counters.Probes++
	w.lookupErr = err
	if err != nil {
		w.counters.ProbeFailures++
		w.lookupFailures++
		w.nextReadAt = time.Time{}
		return
	}
	if !w.provedAt.IsZero() && w.provedAt.Before(w.faultAt) {
		m.shareProof(w)
	}
	w.provedAt = w.lookupBegun
	w.lookupFailures = 0
	w.counters.LastProbeSeconds = result.Took.Seconds()
	w.counters.ProbeSeconds += result.Took.Seconds()
	if s := m.servers.byID[w.lookupServer]; s != nil {
		m.answered(s, clock.Now)
	}
}

// shareProof lets one lookup serve all the mounts of a file system that come out of the same outage.
// Each of them still needs replies over its own imports.
func (m *Monitor) shareProof(proved *watch) {
	for _, w := range m.watches {
		if w != proved && w.identity == proved.identity {
			w.vouchedUntil = proved.lookupBegun.Add(sharedProofLife)
		}
	}
}
