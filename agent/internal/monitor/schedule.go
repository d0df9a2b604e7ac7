package monitor

import (
	"slices"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/nid"
)

const (
	// probeJitter is the most that is added to the second between two probes.
	probeJitter = 100 * time.Millisecond
	// urgentLead is how far an urgent probe may go ahead of its turn. Later probes make up for that.
	urgentLead = 2 * time.Second
	// readSlack is how long a healthy mount's read waits for a turn that happens anyway. Waking costs more than reading.
	readSlack = 1200 * time.Millisecond
	// suspicionPeriod is how often the sockets are read while a probe is overdue. That walks all the host's sockets.
	suspicionPeriod = 250 * time.Millisecond
	// trafficPeriod is how often they are read while the node does I/O, to find a server that fails under it.
	trafficPeriod = time.Second
	// alertWindow is how long after a loss the pings of a large file system's servers are not stretched.
	alertWindow = 5 * time.Minute
)

// scheduler is one turn's choice of probes.
type scheduler struct {
	*Monitor
	in  Input
	out *Decision
	// candidates are the probes that could go to a server now. One of them goes each second.
	candidates []candidate
	periods    []health.Due
}

// candidate is a probe that waits its turn.
type candidate struct {
	kind   probeKind
	server *server
	watch  *watch
	target *lustre.Import
}

// Schedule decides which probes to send. The input must be that of the last Judge.
// Only the first ping of an MGS and the first lookup in a mount go at once, as part of mounting.
func (m *Monitor) Schedule(in Input, interests []Interest) (out Decision) {
	s := scheduler{Monitor: m, in: in, out: &out}
	s.markServers(interests)
	if in.CanPing {
		s.offerPings()
	}
	for _, w := range m.watches {
		if w.subject.Paused {
			continue
		}
		s.readImports(w)
		s.resendRequests(w)
		if w.isMounted() && w.instance.ID != "" && len(w.client.Imports) > 0 {
			s.offerLookup(w)
			s.offerSpace(w)
		}
	}
	s.passNotices()
	if in.CanPing {
		s.promptImports()
		s.pingTargets()
	}
	s.sendMostOverdue()
	s.readSockets()
	s.scanTasks()
	return out
}

func (s *scheduler) start(id ProbeID, probe action.Action) {
	s.running[id] = true
	s.out.Probes = append(s.out.Probes, Probe{ID: id, Action: probe})
}

// isFreeAt reports whether a probe is not running and its time has come. If only the time is missing, it asks for a turn then.
func (s *scheduler) isFreeAt(id ProbeID, at time.Time) bool {
	if s.running[id] {
		return false
	}
	if !s.in.Due(at) {
		s.out.WakeBy(at)
	}
	return s.in.Due(at)
}

// markServers keeps the set of servers to those that some mount depends on.
func (s *scheduler) markServers(interests []Interest) {
	s.servers.clearNeeds()
	complete := s.in.LNet.Reason != ""
	for _, w := range s.watches {
		complete = complete && (!w.isMounted() || !w.readAt.IsZero())
		for _, need := range w.servers(s.in.LNet) {
			s.servers.need(s.in, need, w.subject.Crowd)
		}
	}
	for _, interest := range interests {
		for _, id := range interest.Servers {
			server := s.servers.need(s.in, serverNeed{id: id, metadata: true}, interest.Crowd)
			server.awaited = server.awaited || id == interest.Awaited
		}
	}
	if complete {
		s.servers.dropUnneeded()
	}
}

func (s *scheduler) offer(c candidate, last time.Time, period time.Duration) {
	s.candidates = append(s.candidates, c)
	s.periods = append(s.periods, health.Due{Last: last, Period: period})
}

func (s *scheduler) offerPings() {
	others := 0
	for _, server := range s.servers.list {
		if !server.metadata {
			others++
		}
	}
	for _, server := range s.servers.list {
		c, id := candidate{kind: ping, server: server}, ProbeID{kind: ping, server: server.id}
		switch {
		case s.running[id]:
		case server.id.Net.Type == nid.Loopback:
			if server.awaited {
				s.out.WakeBy(s.in.Now)
			}
			server.Server = server.Answer(s.in.Now)
		case server.awaited && server.pings == 0:
			s.send(c)
		case !s.isFreeAt(id, server.restUntil):
		case server.awaited:
			s.offer(c, server.pingedAt, health.UrgentPeriod)
		case s.isFreeAt(id, server.notBefore):
			period := s.pingPeriod(server, others)
			s.offer(c, latest(server.pingBase(period), s.started.Add(-time.Minute)), period)
		}
	}
}

// pingPeriod stretches the pings of a large file system's object servers, which has many clients, while all is well.
func (s *scheduler) pingPeriod(server *server, others int) time.Duration {
	period := health.PingPeriod(server.Server, s.in.Now, server.metadata || server.partner, others)
	if server.metadata || server.partner || server.Lost || period == health.UrgentPeriod || s.in.Now.Sub(s.lossAt) < alertWindow {
		return period
	}
	const targetsPerStep, mostSteps = 100, 5
	return period * time.Duration(min(max(s.size()/targetsPerStep, 1), mostSteps))
}

// size is the number of targets of the largest file system.
func (m *Monitor) size() (targets int) {
	for _, w := range m.watches {
		targets = max(targets, len(w.targets))
	}
	return targets
}

func (s *scheduler) offerLookup(w *watch) {
	c := candidate{kind: lookUp, watch: w}
	switch {
	case s.running[w.probe(lookUp)], w.judgement.Cut:
	case w.lookupBegun.IsZero() && (!w.isForeign() || s.in.Once):
		s.send(c)
	case !w.proved() && w.lookupFailures == 0 && s.isBeingProved(w):
	case !w.proved() || w.lookupFailures > 0:
		s.offer(c, latest(w.lookupBegun, w.found), health.UrgentPeriod<<min(w.lookupFailures, 5))
	default:
		s.offer(c, w.lookupBegun, health.LookupPeriod)
	}
}

// isBeingProved reports whether another mount's running lookup will prove this one too.
func (s *scheduler) isBeingProved(w *watch) bool {
	return !w.provedAt.IsZero() && slices.ContainsFunc(s.watches, func(other *watch) bool {
		isFresh := s.in.Now.Sub(other.lookupBegun) < health.PingTimeout
		return other.identity == w.identity && s.running[other.probe(lookUp)] && isFresh
	})
}

// offerSpace leaves someone else's mount alone, since asking makes it busy for a moment.
func (s *scheduler) offerSpace(w *watch) {
	if w.isForeign() || s.running[w.probe(askSpace)] || !w.judgement.Ready || s.in.Once {
		return
	}
	w.space.begin(s.in.Now)
	s.offer(candidate{kind: askSpace, watch: w}, w.space.totalAt, health.SpacePeriod)
	if target, dueAt := w.space.nextTarget(w.client.Imports, w.judgement.Targets); target != nil {
		// Its period is the long one, so that it yields to the probes that judge health.
		s.offer(candidate{kind: askSpace, watch: w, target: target}, dueAt.Add(-health.SpacePeriod), health.SpacePeriod)
	}
}

func (s *scheduler) sendMostOverdue() {
	index, firstDue := health.Pick(s.in.Now, s.periods)
	turnAt := s.nextProbeAt
	for i, due := range s.periods {
		// Only the first probe after a sign of trouble or of a return is worth going ahead.
		if c := s.candidates[i]; due.Period == health.UrgentPeriod && c.isFirstTry() && s.in.Due(due.Last.Add(due.Period)) {
			index = i
			turnAt = s.nextProbeAt.Add(-urgentLead)
		}
	}
	switch {
	case len(s.candidates) == 0:
	case index < 0:
		s.out.WakeBy(latest(firstDue, turnAt))
	case !s.in.Due(turnAt):
		s.out.WakeBy(turnAt)
	default:
		s.send(s.candidates[index])
		s.nextProbeAt = latest(s.nextProbeAt, s.in.Now).Add(time.Second + time.Duration(s.in.Draw()*float64(probeJitter)))
		s.out.WakeBy(s.nextProbeAt)
	}
}

func (c candidate) isFirstTry() bool {
	if c.kind == ping {
		return c.server.Misses == 0
	}
	return c.watch.lookupFailures == 0 && !c.watch.lookupStarved && !c.watch.provedAt.IsZero()
}

func (s *scheduler) send(c candidate) {
	switch c.kind {
	case ping:
		probe := c.server.startPing(s.in.Now, s.in.Port)
		probe.NeedsSocket = c.server.mayCrashKernel(s.in, s.started, s.linkFaultAt)
		probe.KeepSockets = c.server.Lost && s.mustKeepSockets(c.server)
		if probe.NeedsSocket && c.server.Lost && c.server.inUse {
			// Its targets are asked instead, once the port is open.
			probe.Method = action.DialOnly
		}
		s.start(ProbeID{kind: ping, server: c.server.id}, probe)
	case lookUp:
		s.start(c.watch.probe(lookUp), s.startLookup(s.in, c.watch))
		s.out.WakeBy(s.in.Now.Add(health.PingTimeout))
	default:
		c.watch.space.asking(s.in.Now, c.target)
		s.start(c.watch.probe(askSpace), action.AskSpace{Mount: c.watch.handle(), Target: c.target})
	}
}

func (s *scheduler) readImports(w *watch) {
	switch {
	case s.running[w.probe(readImports)]:
		return
	case s.in.Due(w.nextReadAt):
	case w.isCalm() && w.readErr == nil:
		s.out.WakeBy(w.nextReadAt.Add(readSlack))
		return
	default:
		s.out.WakeBy(w.nextReadAt)
		return
	}
	read := action.ReadImports{Mount: w.handle(), Mounted: w.isMounted(), Detailed: s.in.Now.Sub(w.detailedAt) >= detailPeriod}
	if w.instance.ID == "" {
		read.Claimed = slices.Clone(s.in.Detached)
		for _, other := range s.watches {
			read.Claimed = append(read.Claimed, other.instance)
		}
	}
	s.start(w.probe(readImports), read)
}

// readSockets costs nothing on the network. Unless a probe is overdue, it waits for a turn that happens anyway.
func (s *scheduler) readSockets() {
	id := ProbeID{kind: readSockets}
	due := !s.running[id] && len(s.servers.list) > 0 && s.in.Due(s.servers.socketsAt.Add(decide.CalmPeriod))
	switch {
	case s.servers.underSuspicion(s.in.Clock, s.out):
		due = s.isFreeAt(id, s.servers.socketsAt.Add(suspicionPeriod))
	case !s.in.Due(s.servers.trafficUntil):
		due = s.isFreeAt(id, s.servers.socketsAt.Add(max(trafficPeriod, 100*s.servers.readCost)))
	}
	if due {
		s.servers.socketsAt = s.in.Now
		s.start(id, action.ReadSockets{Port: s.in.Port})
	}
}

// passNotices does what udev and lctl do on a stock client. Without it, a client learns that a target has moved
// only when its requests time out.
func (s *scheduler) passNotices() {
	id := ProbeID{kind: passNotices}
	if len(s.notices) == 0 || s.running[id] {
		return
	}
	ours := slices.DeleteFunc(s.notices, func(notice lustre.Notice) bool {
		return !slices.ContainsFunc(s.watches, func(w *watch) bool { return !w.isForeign() && w.instance == notice.Instance })
	})
	s.notices = nil
	if len(ours) > 0 {
		s.start(id, action.PassNotices{Notices: ours})
	}
}

// scanTasks waits for a turn that happens anyway.
func (s *scheduler) scanTasks() {
	id := ProbeID{kind: scanTasks}
	switch {
	case s.in.Once || !s.in.AnySuperblock:
		s.tasks = tasks{nextAt: s.in.Now.Add(decide.CalmPeriod)}
	case !s.running[id] && s.in.Due(s.tasks.nextAt):
		s.start(id, action.ScanTasks{})
	}
}
