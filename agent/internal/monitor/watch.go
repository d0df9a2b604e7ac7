package monitor

import (
	"slices"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const (
	// readPatience is how long a busy node may fail to read a mount's connections before that is a fault.
	readPatience = 45 * time.Second
	// evictionMemory is how long an eviction counts as an impairment.
	evictionMemory = 10 * time.Minute
)

// watch is the evidence on one mount. A new mount gets a new one, so a late result for the old cannot reach it.
type watch struct {
	serial   int
	subject  Subject
	source   nid.Source
	found    time.Time
	counters *snapshot.Counters

	instance lustre.Instance
	replaced bool

	client     lustre.Client
	readErr    error
	readAt     time.Time
	detailedAt time.Time
	nextReadAt time.Time
	// troubled says since when each unhealthy import has been seen to be so.
	troubled  map[string]time.Time
	evictions map[string]int64
	evictedAt time.Time
	evictedBy string
	// needs are the servers in client.Imports.
	needs []serverNeed

	lookupBegun    time.Time
	lookupFailures int
	lookupErr      error
	// lookupServer is the one that the running lookup goes to, if that is known.
	lookupServer nid.NID
	// provedAt is when the last probe that passed was sent, and faultAt when a fault was last seen.
	provedAt, faultAt time.Time

	reconnects      int
	nextReconnectAt time.Time
	space           space

	judgement health.Judgement
	// verdict is the last one that was not "wait and see", once there has been such.
	verdict snapshot.Verdict
}

func newWatch(serial int, subject Subject, now time.Time, counters *snapshot.Counters) *watch {
	source, _ := nid.ParseSource(subject.Source) // A source that cannot be parsed names no server to watch.
	return &watch{serial: serial, source: source, found: now, counters: counters, instance: subject.Instance}
}

func (w *watch) probe(kind probeKind) ProbeID { return ProbeID{kind: kind, watch: w.serial} }

func (w *watch) isMounted() bool { return w.subject.Key.MountID != 0 }

func (w *watch) isForeign() bool { return w.subject.FileSystem == "" }

func (w *watch) proved() bool { return !w.provedAt.IsZero() && !w.provedAt.Before(w.faultAt) }

func (w *watch) aborted() bool {
	isActive := func(imp lustre.Import) bool { return imp.Kind != snapshot.MGS && !imp.Deactivated }
	return len(w.client.Imports) > 0 && !slices.ContainsFunc(w.client.Imports, isActive)
}

// handle is the mount as the calls into Lustre need it.
func (w *watch) handle() lustre.Mount {
	handle := lustre.Mount{Instance: w.instance, Path: w.subject.Key.Path, MountID: w.subject.Key.MountID}
	handle.Instance.FSName = w.source.FSName
	if len(w.source.Servers) > 0 {
		handle.MGS = w.source.Servers[0][0].String()
	}
	return handle
}

// serverNeed is a server that a mount depends on.
type serverNeed struct {
	id nid.NID
	// metadata marks one without which the mount can do nothing.
	metadata bool
}

// servers returns those of the mount's connections or, until they have been read, those of its source.
func (w *watch) servers(lnet plan.LNetStatus) []serverNeed {
	if len(w.needs) > 0 {
		return w.needs
	}
	var needs []serverNeed
	for _, id := range lnet.Paths[w.subject.Source].Servers {
		needs = append(needs, serverNeed{id: id, metadata: true})
	}
	return needs
}

func (w *watch) judge(in Input, servers map[nid.NID]health.Server) {
	w.judgement = health.Judge(in.Now, w.evidence(in.Port, servers))
	verdict := w.judgement.Verdict
	switch fault := in.LNet.Paths[w.subject.Source].Fault; {
	case fault.Reason != "":
		verdict = health.Fault(snapshot.LNetNotReady, fault.Message, fault.Next)
		w.judgement.Cut = true
	case w.readErr != nil && !w.judgement.Cut:
		verdict = w.unreadable(in, servers)
	}
	switch {
	case verdict.Ready:
		verdict.Degraded = append(verdict.Degraded, w.space.impairments...)
		if !w.evictedAt.IsZero() && in.Now.Sub(w.evictedAt) < evictionMemory {
			verdict = decide.Degrade(verdict, snapshot.Evicted, w.evictedBy)
		}
	case w.judgement.Cut:
		// A lookup that was sent before or during the fault proves nothing about the time after it.
		w.faultAt = in.Now.Add(time.Nanosecond)
		w.lookupFailures = 0
	case decide.IsFault(verdict):
		w.faultAt = w.lookupBegun
	}
	if verdict.Reason != snapshot.Mounting || !w.hasVerdict() {
		w.verdict = verdict
	}
}

func (w *watch) hasVerdict() bool { return w.verdict.Ready || decide.IsFault(w.verdict) }

func (w *watch) evidence(port uint16, servers map[nid.NID]health.Server) health.Mount {
	evidence := health.Mount{
		Name:           w.subject.FileSystem,
		Path:           w.subject.Key.Path,
		Imports:        w.client.Imports,
		Troubled:       make(map[string]time.Duration, len(w.troubled)),
		Servers:        servers,
		Port:           port,
		Proved:         w.proved(),
		WasReady:       w.verdict.Ready,
		LookupFailures: w.lookupFailures,
		LostOSTPercent: w.subject.LostOSTPercent,
	}
	for target, since := range w.troubled {
		evidence.Troubled[target] = w.readAt.Sub(since)
	}
	if w.lookupErr != nil {
		evidence.LookupError = w.lookupErr.Error()
	}
	return evidence
}

// unreadable is the verdict on a mount whose connections cannot be seen.
func (w *watch) unreadable(in Input, servers map[nid.NID]health.Server) snapshot.Verdict {
	mgs := w.source.NIDs()
	answers := func(id nid.NID) bool { return !servers[id].Lost }
	switch {
	case len(w.client.Imports) == 0 && len(mgs) > 0 && !slices.ContainsFunc(mgs, answers):
		return health.Unreachable(mgs, servers, in.Port)
	case decide.IsFault(w.judgement.Verdict), !in.Due(latest(w.found, w.readAt).Add(readPatience)):
		return w.judgement.Verdict
	}
	return health.Fault(snapshot.Unresponsive, "its connections cannot be read: "+w.readErr.Error(), "read this node's kernel log")
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
