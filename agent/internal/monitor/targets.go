package monitor

import (
	"cmp"
	"slices"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const (
	// wakeGrace lets an import that was idle time out once, on a dead or busy server, and then find the target.
	wakeGrace = 12 * time.Second
	// restartWindow is how long a target that was announced, or seen replaying, counts as on its way back.
	// It is the time that a server waits for its clients by default.
	restartWindow = 5 * time.Minute
)

// target is what one mount has learnt of one target.
type target struct {
	// Import is as it was last read.
	lustre.Import
	shared *sharedTarget
	// servers are all that may serve it, in a fixed order. Under lockdown they are those that the import was seen to try.
	servers []nid.NID
	// server is where it last replied or was announced.
	server nid.NID

	// troubledAt is since when the import has been seen to be neither connected nor idle.
	troubledAt time.Time
	// lostAt is when the target was found lost. Only a reply from it ends that.
	lostAt      time.Time
	restartedAt time.Time
	// wakingUntil is the end of the time that a woken import has to connect.
	wakingUntil time.Time
	// wokenAt is when the agent woke the idle import. It is zero once there is a sign that a job uses the connection.
	wokenAt time.Time
	// mayHaveLostRequests means that the import has stayed connected through a loss.
	mayHaveLostRequests bool

	// newsAt is when something gave a reason to ask the target. It is pending until the next prompt.
	newsAt     time.Time
	promptedAt time.Time
}

// sharedTarget is what all the mounts of a file system know of a target, so that many mounts cost its server no more than one.
type sharedTarget struct {
	// home is its usual server.
	home nid.NID
	// away means that it last replied from another.
	away bool
	// checkedAt is when an idle import of it was last woken.
	checkedAt time.Time
	// nextPromptAt is when a disconnected import of it may be prompted again without news.
	nextPromptAt time.Time
}

func newTarget(imp lustre.Import, shared *sharedTarget) *target {
	t := &target{Import: imp, shared: shared, server: imp.Server}
	if !imp.State.Healthy() && !imp.State.Recovering() && len(imp.Servers) > 0 {
		// The first is the one that last worked or, before any has, the one that the configuration names first.
		t.server = imp.Servers[0]
	}
	return t
}

// observe takes in a read of the import, and reports whether it shows that the server has just replied.
func (t *target) observe(now time.Time, imp lustre.Import) (replied bool) {
	changed := imp.State != t.State || imp.Server != t.Server
	sinceLoss := t.isLost() && imp.SinceReply > 0 && now.Add(-imp.SinceReply).After(t.lostAt)
	t.Import = imp
	t.learnServers()
	if imp.State == lustre.Full {
		t.shared.away = imp.Server != t.shared.home
	}
	staysConnected := imp.State == lustre.Full && !t.isLost() && now.Sub(t.wokenAt) > checkPeriod
	if imp.Unwritten || staysConnected {
		t.wokenAt = time.Time{}
	}
	switch {
	case imp.State.Healthy() || imp.Deactivated:
		t.troubledAt = time.Time{}
	case t.troubledAt.IsZero():
		t.troubledAt = now
	}
	switch {
	case imp.Deactivated:
		t.forgetLoss()
	case imp.State == lustre.Full && (changed || sinceLoss):
		t.server = imp.Server
		t.forgetLoss()
		return true
	case imp.State.Recovering():
		t.server = imp.Server
		t.restartedAt = now
		return changed
	}
	return false
}

func (t *target) learnServers() {
	known := t.Servers
	if len(known) == 0 && t.Server != (nid.NID{}) && !slices.Contains(t.servers, t.Server) {
		known = append(slices.Clone(t.servers), t.Server)
	}
	isNew := func(id nid.NID) bool { return !slices.Contains(t.servers, id) }
	if len(known) > 0 && (len(known) != len(t.servers) || slices.ContainsFunc(known, isNew)) {
		t.servers = slices.SortedFunc(slices.Values(known), func(a, b nid.NID) int { return cmp.Compare(a.String(), b.String()) })
	}
	if isNew(t.server) {
		t.server = t.Server
	}
	if t.shared.home == (nid.NID{}) || len(t.Servers) > 0 && isNew(t.shared.home) {
		t.shared.home = t.server
		if t.FailedOver {
			t.shared.home = t.Servers[1]
		}
	}
}

// handle is the import as the calls into Lustre need it.
func (t *target) handle() lustre.Import {
	return lustre.Import{Target: t.Target, Kind: t.Kind, Index: t.Index}
}

func (t *target) isLost() bool { return !t.lostAt.IsZero() }

func (t *target) isTroubled() bool { return t.isLost() || !t.troubledAt.IsZero() }

func (t *target) hasNews() bool { return t.newsAt.After(t.promptedAt) }

func (t *target) forgetLoss() {
	t.lostAt = time.Time{}
	t.restartedAt = time.Time{}
	t.wakingUntil = time.Time{}
	t.newsAt = time.Time{}
}

// announce notes that the target runs on a server now. A connected import that is not in doubt needs no such word.
func (t *target) announce(now, askAt time.Time, server nid.NID) {
	if t.State == lustre.Full && !t.isLost() {
		return
	}
	t.restartedAt = now
	t.newsAt = askAt
	if slices.Contains(t.servers, server) {
		t.server = server
	}
}

// askable returns those of its servers that may answer a request.
func (t *target) askable(servers map[nid.NID]health.Server) []nid.NID {
	return slices.DeleteFunc(slices.Clone(t.servers), func(id nid.NID) bool { return !mayAnswer(servers[id]) })
}

func mayAnswer(s health.Server) bool { return !s.Lost || s.Port == lnet.PortOpen }

// doubt gives an idle import whose server is lost the time to look for its target, which may have moved long ago.
func (t *target) doubt(now, askAt time.Time, servers map[nid.NID]health.Server) {
	serverLost := servers[t.server].Lost
	switch {
	case !serverLost && !now.Before(t.wakingUntil):
		t.wakingUntil = time.Time{}
	case serverLost && t.State == lustre.Idle && !t.isLost() && t.wakingUntil.IsZero():
		t.newsAt = askAt
		t.wakingUntil = askAt.Add(wakeGrace)
	}
}

func (t *target) history(now time.Time, servers map[nid.NID]health.Server) health.History {
	isThere := func(id nid.NID) bool { return !servers[id].Lost }
	return health.History{
		Server:    t.server,
		Lost:      t.isLost(),
		Restarted: !t.restartedAt.IsZero() && now.Sub(t.restartedAt) < restartWindow,
		Waking:    !t.isLost() && now.Before(t.wakingUntil) && slices.ContainsFunc(t.servers, isThere),
		Moved:     t.server != t.shared.home,
		MayMove:   t.isTroubled() && len(t.servers) > 1,
	}
}

// noteVerdict remembers a loss, and reports whether it is new.
func (t *target) noteVerdict(now time.Time, state snapshot.TargetState) (newlyLost bool) {
	newlyLost = !t.isLost() && (state == snapshot.TargetLost || state == snapshot.TargetRecovering)
	if newlyLost {
		t.lostAt = now
	}
	t.mayHaveLostRequests = t.carriesWork() && (t.mayHaveLostRequests || t.isLost())
	return newlyLost
}

// UsualServers returns those of the targets that have failed over. Lustre itself forgets which they were.
func (m *Monitor) UsualServers() map[string]nid.NID {
	var usual map[string]nid.NID
	for key, shared := range m.shared {
		if !shared.away {
			continue
		}
		if usual == nil {
			usual = map[string]nid.NID{}
		}
		usual[key] = shared.home
	}
	return usual
}

// eachTarget calls use for each target of each mount.
func (m *Monitor) eachTarget(use func(*watch, *target)) {
	for _, w := range m.watches {
		for _, t := range w.targets {
			use(w, t)
		}
	}
}

// spreadLosses has the idle imports checked that a loss puts in doubt: those of the same target, and of its server's others.
func (m *Monitor) spreadLosses(in Input, lost []*target) {
	if len(lost) == 0 {
		return
	}
	targets, servers := map[*sharedTarget]bool{}, map[nid.NID]bool{}
	for _, t := range lost {
		targets[t.shared] = true
		servers[t.server] = true
	}
	m.lossAt = in.Now
	m.eachTarget(func(w *watch, t *target) {
		if t.State == lustre.Idle && !t.hasNews() && (targets[t.shared] || servers[t.server]) {
			t.newsAt = w.turn(in.Clock)
		}
	})
}

// spreadReturns tells the other mounts where lost targets have replied.
func (m *Monitor) spreadReturns(now time.Time, returned []*target) {
	if len(returned) == 0 {
		return
	}
	found := map[*sharedTarget]nid.NID{}
	for _, t := range returned {
		found[t.shared] = t.server
	}
	m.eachTarget(func(w *watch, t *target) {
		if server, has := found[t.shared]; has && t.isTroubled() && !t.State.Recovering() {
			t.announce(now, now, server)
			w.nextReadAt = time.Time{}
		}
	})
}

// Notify takes the MGS's word that a target has started again, perhaps on its failover partner.
func (m *Monitor) Notify(clock decide.Clock, notice lustre.Notice) {
	m.notices = append(m.notices, notice)
	for _, w := range m.watches {
		if t := w.byName[notice.Target.Target]; t != nil && w.instance == notice.Instance {
			t.announce(clock.Now, w.turn(clock), notice.Server)
		}
	}
}
