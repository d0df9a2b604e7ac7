// Package monitor gathers the evidence on Lustre mounts and their servers, and judges it. It owns that state.
//
// It does no I/O and reads no clock. In each turn [Monitor.Judge] gives the verdicts and [Monitor.Schedule] the probes
// to send, whose results come back through [Monitor.Apply].
package monitor

import (
	"slices"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// Subject is a mount to watch.
type Subject struct {
	// Key tells the mount from every other, also from an earlier one at the same path.
	Key Key
	// FileSystem is the resource's name. It is empty for someone else's mount, which is never made busy.
	FileSystem string
	// Instance is the superblock, if it is known.
	Instance lustre.Instance
	// Source is as the kernel has it.
	Source string
	// Paused stops the probes of a mount that is about to be unmounted, or that is covered.
	Paused         bool
	LostOSTPercent int
	Crowd          plan.Crowd
}

// Key names a mount. While the mount call has not returned, its ID is 0.
type Key struct {
	Path    string
	MountID int
}

// Input is what there is to watch, and what it is watched through.
type Input struct {
	decide.Clock
	Subjects []Subject
	// Detached are the superblocks that are known, and that no subject has.
	Detached []lustre.Instance
	LNet     plan.LNetStatus
	Port     uint16
	// ClientVersion is that of the loaded modules.
	ClientVersion string
	// CanPing says that LNet is up, and is to stay so.
	CanPing bool
	// Thorough has every idle import woken at once, for a single look that has no later chance.
	Thorough bool
	// AnySuperblock says that the node has one, in which a task could hang.
	AnySuperblock bool
}

// Interest is the servers of a mount that is wanted and not there yet.
type Interest struct {
	Servers []nid.NID
	// Awaited is the one whose answer the mount waits for, if any.
	Awaited nid.NID
	Crowd   plan.Crowd
}

// Decision is what the monitor asks of the loop.
type Decision struct {
	decide.Decision
	// Probes are to be started, in place of Start.
	Probes []Probe
	// Cancelled are running probes that are to be given up.
	Cancelled []ProbeID
	// SuspectLNet says that the fault may be on this side, in a way that raised no event.
	SuspectLNet bool
}

// Probe is an action of the monitor's.
type Probe struct {
	ID     ProbeID
	Action action.Action
}

// ProbeID names a probe. Only one with the same ID runs at a time.
type ProbeID struct {
	kind probeKind
	// watch is the serial number of the watch that the probe is for, if any.
	watch  int
	server nid.NID
}

type probeKind uint8

const (
	readImports probeKind = iota
	lookUp
	askSpace
	prompt
	pingTargets
	resend
	ping
	readSockets
	passNotices
	scanTasks
)

// Monitor is the evidence on a node's mounts.
type Monitor struct {
	started time.Time
	// watches are in the order of the subjects.
	watches    []*watch
	lastSerial int
	servers    servers
	running    map[ProbeID]bool
	// paused is the time for which the agent did not run during each running probe.
	paused map[ProbeID]time.Duration
	// shared is keyed by a file system's identity and a target's name. It outlives the mounts.
	shared map[string]*sharedTarget
	// counters are keyed by a file system's name, and outlive its mounts.
	counters map[string]*snapshot.Counters
	// nextProbeAt holds the node to one probe a second, however many targets it has.
	nextProbeAt time.Time
	// nextCheckAt and nextPromptAt bound the routine checks of idle targets, and all prompts.
	nextCheckAt, nextPromptAt time.Time
	// lossAt is when a target was last found lost.
	lossAt  time.Time
	notices []lustre.Notice
	tasks   tasks
	// linkFaultAt is when an interface of LNet's was last seen not to work.
	linkFaultAt time.Time
	// trouble is why the last probe could not be sent.
	trouble error
}

// New returns a monitor that starts from the last agent's [Monitor.LostServers] and [Monitor.UsualServers].
func New(now time.Time, lost []nid.NID, usual map[string]nid.NID) *Monitor {
	m := &Monitor{
		started:  now,
		servers:  newServers(),
		running:  map[ProbeID]bool{},
		paused:   map[ProbeID]time.Duration{},
		shared:   map[string]*sharedTarget{},
		counters: map[string]*snapshot.Counters{},
	}
	for _, id := range lost {
		m.servers.add(id, time.Time{}).Lost = true
	}
	for key, home := range usual {
		m.shared[key] = &sharedTarget{home: home, away: true}
	}
	return m
}

// Judge follows the list of subjects, and gives each server and each mount its verdict.
func (m *Monitor) Judge(in Input) (out Decision) {
	m.follow(in, &out)
	if slices.ContainsFunc(in.LNet.Interfaces, func(ni snapshot.Interface) bool { return ni.NID != "" && !ni.Up }) {
		m.linkFaultAt = in.Now
	}
	m.servers.judge(in, m.findFailingRequests(in, &out))
	var lost []*target
	for _, w := range m.watches {
		lost = append(lost, w.judge(in, m.servers.health, &out)...)
		if mayBlockTasks(&w.requests, w.verdict, w.judgement.Targets) {
			m.tasks.hurry()
		}
	}
	m.spreadLosses(in, lost)
	return out
}

// findFailingRequests returns the servers for which a mount's own requests have been waiting too long.
func (m *Monitor) findFailingRequests(in Input, out *Decision) map[nid.NID]bool {
	failing := map[nid.NID]bool{}
	for _, w := range m.watches {
		for _, t := range w.targets {
			if !t.troubledAt.IsZero() && w.readAt.Sub(t.troubledAt) >= health.SilenceLimit {
				failing[t.server] = true
			}
		}
		lateAt := w.lookupBegun.Add(health.PingTimeout + m.paused[w.probe(lookUp)])
		waiting := m.running[w.probe(lookUp)]
		if waiting && !in.Due(lateAt) {
			out.WakeBy(lateAt)
			waiting = false
		}
		if !waiting && w.lookupFailures == 0 {
			continue
		}
		for _, need := range w.servers(in.LNet) {
			failing[need.id] = failing[need.id] || need.metadata
		}
	}
	return failing
}

// follow starts a watch for each new subject, and ends those of the mounts that have gone.
func (m *Monitor) follow(in Input, out *Decision) {
	watches := make([]*watch, len(in.Subjects))
	for i, subject := range in.Subjects {
		w := m.watchOf(subject.Key)
		if w == nil {
			m.lastSerial++
			w = newWatch(m.lastSerial, subject, in.Now, m.countersOf(subject.FileSystem))
		}
		w.subject = subject
		w.thorough = in.Thorough
		watches[i] = w
	}
	for _, w := range m.watches {
		if w.subject.Paused || !slices.Contains(watches, w) {
			out.Cancelled = append(out.Cancelled, m.probesOf(w)...)
		}
	}
	m.watches = watches
}

func (m *Monitor) watchOf(key Key) *watch {
	for _, w := range m.watches {
		if w.subject.Key == key {
			return w
		}
	}
	return nil
}

func (m *Monitor) probesOf(w *watch) (running []ProbeID) {
	for _, kind := range []probeKind{readImports, lookUp, askSpace} {
		if m.running[w.probe(kind)] {
			running = append(running, w.probe(kind))
		}
	}
	return running
}

func (m *Monitor) countersOf(fileSystem string) *snapshot.Counters {
	if fileSystem == "" {
		return &snapshot.Counters{}
	}
	if m.counters[fileSystem] == nil {
		m.counters[fileSystem] = &snapshot.Counters{}
	}
	return m.counters[fileSystem]
}

// Counters returns the probes and evictions of a file system's mounts.
func (m *Monitor) Counters(fileSystem string) snapshot.Counters { return *m.countersOf(fileSystem) }

// Forget drops the counters of a file system that has left the node.
func (m *Monitor) Forget(fileSystem string) { delete(m.counters, fileSystem) }

// Apply takes in the result of a probe.
func (m *Monitor) Apply(clock decide.Clock, id ProbeID, result action.Result) (out Decision) {
	delete(m.running, id)
	defer delete(m.paused, id)
	switch result := result.(type) {
	case action.Pinged:
		m.afterPing(clock, id, result, &out)
	case action.TargetsPinged:
		m.afterPingTargets(clock, id.server, result)
	case action.Done:
		if id.kind == prompt {
			m.afterPrompt(clock)
		}
	case action.SocketsRead:
		m.servers.observe(result)
	case action.TasksScanned:
		m.tasks.apply(clock, result)
	}
	at := slices.IndexFunc(m.watches, func(w *watch) bool { return w.serial == id.watch })
	if at < 0 {
		return out
	}
	switch w := m.watches[at]; result := result.(type) {
	case action.ImportsRead:
		m.afterRead(clock, w, result, &out.Decision)
	case action.LookedUp:
		m.afterLookup(clock, w, result)
	case action.SpaceTold:
		m.afterSpace(clock.Now, w, result)
	case action.Resent:
		w.afterResend(clock, result)
	}
	return out
}

// Health is what is known of one mount.
type Health struct {
	// Verdict's reason is Mounting until the mount has been proved, or has shown a fault.
	Verdict snapshot.Verdict
	// Cut means that the connections are at fault. Aborted adds that all were cut for good, as by "umount -f".
	Cut, Aborted bool
	// Instance is the superblock, once its connections have been read.
	Instance lustre.Instance
	// Replaced means that the subject's superblock was gone at the first look.
	Replaced bool
	// Probing says that a probe is using the mount.
	Probing  bool
	Client   lustre.Client
	Targets  []snapshot.Target
	Capacity *snapshot.Capacity
	Requests *snapshot.Requests
	Counters snapshot.Counters
}

// Health returns the evidence on a mount, as of the last Judge.
func (m *Monitor) Health(key Key) Health {
	w := m.watchOf(key)
	if w == nil {
		return Health{Verdict: decide.Pending("not looked at yet")}
	}
	found := Health{
		Verdict:  w.verdict,
		Cut:      w.judgement.Cut,
		Aborted:  w.aborted(),
		Replaced: w.replaced,
		Probing:  len(m.probesOf(w)) > 0,
		Client:   w.client,
		Targets:  w.judgement.Targets,
		Capacity: w.space.capacity,
		Requests: w.requests.Summary(),
		Counters: *w.counters,
	}
	if !w.readAt.IsZero() {
		found.Instance = w.instance
	}
	return found
}

// Servers returns what is known of each server. The caller must not keep or change the map.
func (m *Monitor) Servers() map[nid.NID]health.Server { return m.servers.health }

// ServersOf lists the servers that a mount depends on.
func (m *Monitor) ServersOf(key Key, lnet plan.LNetStatus) (ids []nid.NID) {
	if w := m.watchOf(key); w != nil {
		for _, need := range w.servers(lnet) {
			ids = append(ids, need.id)
		}
	}
	return ids
}

// LostServers returns those that are lost, in order.
func (m *Monitor) LostServers() []nid.NID {
	var lost []nid.NID
	for _, s := range m.servers.list {
		if s.Lost {
			lost = append(lost, s.id)
		}
	}
	return lost
}

// AskedAgain reports whether each server that an earlier agent found lost has been tried by this one.
func (m *Monitor) AskedAgain() bool {
	return !slices.ContainsFunc(m.servers.list, func(s *server) bool { return s.Lost && s.Misses == 0 })
}

// HeardFromAll reports whether each server, and each target that is being checked, has answered or is lost.
func (m *Monitor) HeardFromAll() bool {
	waiting := false
	m.eachTarget(func(_ *watch, t *target) {
		waiting = waiting || !t.isLost() && (t.hasNews() || t.isTroubled() || !t.wakingUntil.IsZero())
	})
	return !waiting && !slices.ContainsFunc(m.servers.list, func(s *server) bool { return !s.Lost && s.Heard.IsZero() })
}

// Trouble says why probes cannot be sent, if they cannot. That is this node's fault, and no verdict changes for it.
func (m *Monitor) Trouble() error { return m.trouble }

// BlockedTasks returns the tasks that have been waiting inside Lustre for a long time.
func (m *Monitor) BlockedTasks() []snapshot.Task { return m.tasks.waits.Blocked() }
