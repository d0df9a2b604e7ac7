package node

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const (
	defaultLostOSTPercent = 5
	readPatience          = 45 * time.Second
	// evictionMemory is how long an eviction counts as an impairment.
	evictionMemory = 10 * time.Minute
	// slowMount is how long a mount may take before the agent looks at what it waits for.
	slowMount = 2 * time.Second
)

// watch is the evidence on one mount. A new mount gets a new one, so a late job of the old one cannot reach it.
type watch struct {
	source nid.Source
	found  time.Time

	read       job
	readErr    error
	readAt     time.Time
	detailedAt time.Time
	client     lustre.Client
	// troubled says since when each unhealthy import has been seen to be so.
	troubled  map[string]time.Time
	evictions map[string]int64
	evictedAt time.Time
	evictedBy string

	lookup         job
	lookupBegun    time.Time
	lookupFailures int
	lookupErr      error
	// provedAt is when the last probe that passed was sent, and faultAt when a fault was last seen.
	provedAt, faultAt time.Time

	reconnect job
	prompts   int
	space     space
	tuning    tuning

	judgement health.Judgement
	// standing is the last verdict that was not "wait and see".
	standing snapshot.Verdict
}

func (w *watch) jobs() []*job {
	return []*job{&w.read, &w.lookup, &w.reconnect, &w.space.job, &w.tuning.job}
}

func (w *watch) stop() {
	for _, j := range w.jobs() {
		j.stop()
	}
}

func (w *watch) busy() bool {
	return slices.ContainsFunc(w.jobs(), func(j *job) bool { return j.running })
}

func (w *watch) proved() bool { return !w.provedAt.IsZero() && !w.provedAt.Before(w.faultAt) }

func (l *loop) startWatch(m *attachment) {
	m.watch.stop()
	m.watch = &watch{found: l.now}
	m.watch.source, _ = nid.ParseSource(m.record.Device)
}

// handle is the mount as the calls into Lustre need it.
func (m *attachment) handle() lustre.Mount {
	handle := lustre.Mount{Instance: m.record.Instance, Path: m.record.Path, MountID: m.entry.ID}
	if handle.Instance.FSName = m.watch.source.FSName; len(m.watch.source.Servers) > 0 {
		handle.MGS = m.watch.source.Servers[0][0].String()
	}
	return handle
}

// tendWatch keeps a mount's evidence fresh and judges it.
func (l *loop) tendWatch(m *attachment) snapshot.Verdict {
	w := m.watch
	if !m.unmounting {
		l.readImports(m)
		l.promptReconnect(m)
		if m.wanted && len(w.client.Imports) > 0 {
			l.tendTuning(&w.tuning, m)
		}
	}
	w.judgement = l.judge(m)
	verdict := w.judgement.Verdict
	if path, planned := l.network.status.Paths[w.source.String()]; planned && path.Fault.Reason != "" {
		verdict, w.judgement.Cut = health.Fault(snapshot.LNetNotReady, path.Fault.Message, path.Fault.Next), true
	} else if w.readErr != nil && !w.judgement.Cut {
		verdict = l.unreadable(m, verdict)
	}
	switch {
	case verdict.Ready && m.wanted && !w.tuning.done && !w.standing.Ready:
		verdict = pending("applying the tunables")
	case verdict.Ready:
		verdict = l.withImpairments(m, verdict)
		l.markMounted(m)
	case w.judgement.Cut:
		// A lookup that was sent before or during the fault proves nothing about the time after it.
		w.faultAt, w.lookupFailures = l.now.Add(time.Nanosecond), 0
	case verdict.Reason != snapshot.Mounting:
		w.faultAt = w.lookupBegun
	}
	if verdict.Reason != snapshot.Mounting {
		w.standing = verdict
	} else if w.standing.Reason != "" {
		return w.standing
	}
	return verdict
}

// unreadable is the verdict on a mount whose connections cannot be seen. A busy node gets time before that is a fault.
func (l *loop) unreadable(m *attachment, otherwise snapshot.Verdict) snapshot.Verdict {
	w := m.watch
	if len(w.client.Imports) == 0 {
		otherwise = l.unlessMGSLost(m, otherwise)
	}
	if !l.due(latest(w.found, w.readAt).Add(readPatience)) || otherwise.Reason != snapshot.Mounting && !otherwise.Ready {
		return otherwise
	}
	return health.Fault(snapshot.Unresponsive, "its connections cannot be read: "+w.readErr.Error(), "read this node's kernel log")
}

func (l *loop) unlessMGSLost(m *attachment, otherwise snapshot.Verdict) snapshot.Verdict {
	servers := m.watch.source.NIDs()
	if len(servers) == 0 || slices.ContainsFunc(servers, func(id nid.NID) bool { return !l.server(id).Lost }) {
		return otherwise
	}
	return health.Unreachable(servers, l.serverHealth(), l.network.port)
}

func (l *loop) judge(m *attachment) health.Judgement {
	w := m.watch
	evidence := health.Mount{
		Path: m.record.Path, Imports: w.client.Imports, Troubled: map[string]time.Duration{},
		Servers: l.serverHealth(), Port: l.network.port,
		Proved: w.proved(), WasReady: w.standing.Ready, LookupFailures: w.lookupFailures, LostOSTPercent: defaultLostOSTPercent,
	}
	for target, since := range w.troubled {
		evidence.Troubled[target] = w.readAt.Sub(since)
	}
	if w.lookupErr != nil {
		evidence.LookupError = w.lookupErr.Error()
	}
	if m.resource != nil {
		evidence.LostOSTPercent = m.resource.LostOSTPercent()
	}
	return health.Judge(l.now, evidence)
}

// whileMounting names what a slow mount waits for. The kernel would wait for a dead MDT without end.
func (l *loop) whileMounting(m *attachment, otherwise snapshot.Verdict) snapshot.Verdict {
	if !l.due(m.changeBegun.Add(slowMount)) {
		return otherwise
	}
	if fault := l.network.status.Paths[m.resolved.String()].Fault; fault.Reason != "" {
		if fault.Reason == snapshot.AddressChanged {
			// The call cannot succeed, and LNet cannot follow the change until it has ended.
			m.change.stop()
		}
		return health.Fault(snapshot.LNetNotReady, fault.Message, fault.Next)
	}
	if m.watch.found != m.changeBegun {
		l.startWatch(m)
		m.watch.found = m.changeBegun
	}
	l.readImports(m)
	if judgement := l.judge(m); judgement.Cut {
		return judgement.Verdict
	}
	return l.unlessMGSLost(m, otherwise)
}

func (l *loop) withImpairments(m *attachment, verdict snapshot.Verdict) snapshot.Verdict {
	w := m.watch
	verdict.Degraded = append(verdict.Degraded, w.space.impairments...)
	add := func(applies bool, reason snapshot.Reason, message string) {
		if applies {
			verdict = degrade(verdict, reason, message)
		}
	}
	add(!w.evictedAt.IsZero() && l.now.Sub(w.evictedAt) < evictionMemory, snapshot.Evicted, w.evictedBy)
	add(m.wanted && m.entry.ReadOnly && !m.asked.ReadOnly(), snapshot.ReadOnly, "the mount is read-only, though not asked to be")
	add(m.unguardable, snapshot.BareDirectoryWritable, "the file system under "+m.record.Path+" has no immutable flag, so the bare directory can be written")
	add(m.unresolved != "", snapshot.NameNotResolved, "mounted without one of its servers: "+m.unresolved)
	add(w.tuning.complaint() != "", snapshot.TunableNotApplied, w.tuning.complaint())
	return verdict
}

// markMounted notes that the resource's name has worked, after which an edit may not change it.
func (l *loop) markMounted(m *attachment) {
	if m.resource == nil || metav1.HasAnnotation(m.resource.ObjectMeta, plan.MountedMark) || !plan.SameData(m.record, m.asked) {
		return
	}
	l.editResources(func(list []v1.LustreFileSystem) []v1.LustreFileSystem {
		for i := range list {
			if list[i].Name == m.name {
				list[i] = *list[i].DeepCopy()
				metav1.SetMetaDataAnnotation(&list[i].ObjectMeta, plan.MountedMark, "")
			}
		}
		return list
	})
}
