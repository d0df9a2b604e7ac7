package monitor

import (
	"slices"
	"strings"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/internal/latency"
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
	serial  int
	subject Subject
	source  nid.Source
	// identity is the same for all mounts of one file system, whatever their subdirectories and the order of their servers.
	identity string
	thorough bool
	found    time.Time
	counters *snapshot.Counters

	instance lustre.Instance
	replaced bool

	client     lustre.Client
	readErr    error
	readAt     time.Time
	detailedAt time.Time
	nextReadAt time.Time
	// patientSince is the start of the time for which reads may fail.
	patientSince time.Time
	// targets are in the order of client.Imports.
	targets []*target
	byName  map[string]*target
	// prompted means that a running prompt has imports of this mount.
	prompted  bool
	evictions map[string]int64
	evictedAt time.Time
	evictedBy string
	// needs are the servers of the targets.
	needs []serverNeed
	// nextResendAt spaces out the tries at a resend that this node could not start.
	nextResendAt time.Time

	lookupBegun    time.Time
	lookupFailures int
	lookupErr      error
	// lookupStarved means that the last lookup ran out of time while the agent did not run.
	lookupStarved bool
	// lookupServer is the one that the running lookup goes to, if that is known.
	lookupServer nid.NID
	// provedAt is when the last probe that passed was sent, and faultAt when a fault was last seen.
	provedAt, faultAt time.Time
	// vouchedUntil is the latest end of a fault for which another mount's lookup counts as this one's.
	vouchedUntil time.Time

	space    space
	requests latency.Tracker

	judgement health.Judgement
	// verdict is the last one that was not "wait and see", once there has been such.
	verdict snapshot.Verdict
}

func newWatch(serial int, subject Subject, now time.Time, counters *snapshot.Counters) *watch {
	source, _ := nid.ParseSource(subject.Source) // A source that cannot be parsed names no server to watch.
	names := make([]string, 0, len(source.Servers))
	for _, id := range source.NIDs() {
		names = append(names, id.String())
	}
	slices.Sort(names)
	return &watch{
		serial:       serial,
		source:       source,
		identity:     strings.Join(names, ",") + ":/" + source.FSName,
		found:        now,
		patientSince: now,
		counters:     counters,
		instance:     subject.Instance,
	}
}

// turn is when this node may ask a server, if a crowd has the same reason to.
func (w *watch) turn(clock decide.Clock) time.Time {
	return clock.Now.Add(w.subject.Crowd.ProbeDelay(clock.Draw()))
}

// mayBeAsked reports whether the mount's imports may be prompted.
func (w *watch) mayBeAsked() bool { return !w.subject.Paused && w.instance.ID != "" }

func (w *watch) probe(kind probeKind) ProbeID { return ProbeID{kind: kind, watch: w.serial} }

func (w *watch) isMounted() bool { return w.subject.Key.MountID != 0 }

func (w *watch) isForeign() bool { return w.subject.FileSystem == "" }

// proved reports whether a lookup has passed since the last fault. Only the first must be the mount's own.
func (w *watch) proved() bool {
	vouched := w.lookupFailures == 0 && w.faultAt.Before(w.vouchedUntil)
	return !w.provedAt.IsZero() && (vouched || !w.provedAt.Before(w.faultAt))
}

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
	// inUse marks the one that a target was last on, and partner one that a target in trouble may move to.
	inUse, partner bool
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

// judge gives the mount its verdict, and returns the targets that it has newly found lost.
func (w *watch) judge(in Input, servers map[nid.NID]health.Server, out *Decision) (lost []*target) {
	turn := w.turn(in.Clock)
	for _, t := range w.targets {
		t.doubt(in.Now, turn, servers)
		if !in.Due(t.wakingUntil) {
			out.WakeBy(t.wakingUntil)
		}
	}
	w.judgement = health.Judge(in.Now, w.evidence(in, servers))
	for i, t := range w.targets {
		if t.noteVerdict(in.Now, w.judgement.Targets[i].State) {
			lost = append(lost, t)
			w.nextReadAt = earliest(w.nextReadAt, in.Now.Add(troubledReadPeriod))
		}
	}
	w.needs = serversOf(w.targets, servers)
	w.conclude(in, servers)
	return lost
}

// conclude adds to the judgement of the imports what else is known of the mount.
func (w *watch) conclude(in Input, servers map[nid.NID]health.Server) {
	if w.isFailingToMount() {
		return
	}
	verdict := w.judgement.Verdict
	switch fault := in.LNet.Paths[w.subject.Source].Fault; {
	case fault.Reason != "":
		verdict = health.Fault(snapshot.LNetNotReady, fault.Message, fault.Next)
		w.judgement.Cut = true
	case w.readErr != nil && !w.judgement.Cut:
		verdict = w.unreadable(in, servers)
	}
	noteOutages(&w.requests, in.Now, verdict, w.judgement.Targets)
	switch {
	case verdict.Ready:
		verdict.Degraded = append(verdict.Degraded, w.requests.Impairments()...)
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
	switch {
	case verdict.Reason != snapshot.Mounting || !w.hasVerdict():
		w.verdict = verdict
	case blamesServers(w.verdict) && w.allTargetsAnswer():
		// What the last verdict says is no longer true.
		w.verdict = health.Fault(snapshot.Recovering, "the targets answer again; waiting for a probe to pass", "wait; that takes seconds")
	}
}

// isFailingToMount reports whether the kernel is taking a mount down again before its call has returned.
// What the imports show then is not the cause.
func (w *watch) isFailingToMount() bool {
	isCutRoot := func(imp lustre.Import) bool { return imp.Kind == snapshot.MDT && imp.Index == 0 && imp.Deactivated }
	return !w.isMounted() && slices.ContainsFunc(w.client.Imports, isCutRoot)
}

func blamesServers(v snapshot.Verdict) bool {
	return slices.Contains([]snapshot.Reason{
		snapshot.ServerUnreachable, snapshot.ConnectionRefused, snapshot.TargetsUnavailable, snapshot.Recovering,
	}, v.Reason)
}

func (w *watch) allTargetsAnswer() bool {
	inDoubt := func(t *target) bool {
		return t.Kind != snapshot.MGS && !t.isLost() && (t.isTroubled() || !t.wakingUntil.IsZero())
	}
	return len(w.targets) > 0 && !slices.ContainsFunc(w.targets, inDoubt)
}

func (w *watch) hasVerdict() bool { return w.verdict.Ready || decide.IsFault(w.verdict) }

func (w *watch) evidence(in Input, servers map[nid.NID]health.Server) health.Mount {
	evidence := health.Mount{
		Name:           w.subject.FileSystem,
		Path:           w.subject.Key.Path,
		Imports:        w.client.Imports,
		Troubled:       map[string]time.Duration{},
		Histories:      map[string]health.History{},
		Servers:        servers,
		Port:           in.Port,
		Proved:         w.proved(),
		WasReady:       w.verdict.Ready,
		LookupFailures: w.lookupFailures,
		LostOSTPercent: w.subject.LostOSTPercent,
	}
	for _, t := range w.targets {
		if !t.troubledAt.IsZero() {
			evidence.Troubled[t.Target] = w.readAt.Sub(t.troubledAt)
		}
		// Most targets of a large file system have nothing to add to their import.
		if history := t.history(in.Now, servers); t.FailedOver || history != (health.History{Server: t.Server}) {
			evidence.Histories[t.Target] = history
		}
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
	case decide.IsFault(w.judgement.Verdict), !in.Due(w.patientSince.Add(readPatience)):
		return w.judgement.Verdict
	}
	return health.Fault(snapshot.Unresponsive, "its connections cannot be read: "+w.readErr.Error(), "read this node's kernel log")
}

func earliest(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
