package monitor

import (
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
	// checkPeriod is the shortest time between two routine checks of an idle target. Its import needs half of that to go idle.
	checkPeriod = 40 * time.Second
	// promptPeriod is the shortest time between two prompts of a disconnected target.
	promptPeriod = time.Second
	// promptWindow is how long the prompts go on without news. It is the longest that a server's recovery takes by default.
	// After that, Lustre's own timer is left to it.
	promptWindow = 15 * time.Minute
	// maxPrompts bounds the imports that are prompted at once.
	maxPrompts = 256
)

// checkGap is the time between a node's routine checks of idle OSTs. A check costs the server five requests, and a file
// system with many OSTs has many clients.
func checkGap(osts int) time.Duration {
	return min(max(time.Duration(osts)*200*time.Millisecond, 4*time.Second), time.Minute)
}

// prompts is the imports that are to turn to their targets in this turn.
type prompts struct {
	mounts  []action.MountPrompt
	watches []*watch
	targets []*target
}

// add has an import try a server or, given none, whichever is Lustre's next.
func (p *prompts) add(now time.Time, w *watch, t *target, server nid.NID) {
	at := slices.Index(p.watches, w)
	if at < 0 {
		at = len(p.watches)
		p.watches = append(p.watches, w)
		p.mounts = append(p.mounts, action.MountPrompt{FileSystem: w.subject.FileSystem, Mount: w.handle()})
	}
	mount := &p.mounts[at]
	imp := t.handle()
	imp.Server = server
	if server == (nid.NID{}) {
		mount.Wake = append(mount.Wake, imp)
	} else {
		mount.Reconnect = append(mount.Reconnect, imp)
	}
	if t.State == lustre.Disconnected && (t.hasNews() || t.promptedAt.Before(t.troubledAt)) {
		mount.Fresh++
	}
	if t.State == lustre.Idle {
		t.shared.checkedAt = now
		t.wokenAt = now
		t.wakingUntil = now.Add(wakeGrace)
	}
	t.promptedAt = now
	t.shared.nextPromptAt = now.Add(promptPeriod)
	p.targets = append(p.targets, t)
}

// promptImports gets evidence from the targets that Lustre would leave alone, or try again only much later.
func (s *scheduler) promptImports() {
	id := ProbeID{kind: prompt}
	// A notice goes first, since it tells an idle import which server to try.
	if s.running[id] || s.running[ProbeID{kind: passNotices}] || !s.isFreeAt(id, s.nextPromptAt) {
		return
	}
	var p prompts
	s.eachTarget(func(w *watch, t *target) {
		if w.mayBeAsked() && len(p.targets) < maxPrompts && t.Kind != snapshot.MGS && !t.Deactivated {
			s.promptIfDue(&p, w, t)
		}
	})
	s.questionSilentServers(&p)
	s.pace(p)
	s.checkIdleInTurn(&p)
	if len(p.targets) > 0 {
		s.start(id, action.Prompt{Mounts: p.mounts})
	}
}

// pace spreads the next prompts, the more so the more targets and nodes are waiting.
func (s *scheduler) pace(p prompts) {
	for _, w := range p.watches {
		w.prompted = true
		each := 20*time.Millisecond + w.subject.Crowd.ProbeDelay(s.in.Draw())
		next := s.in.After(promptPeriod).Add(min(each*time.Duration(len(p.targets)), time.Minute))
		for _, t := range p.targets {
			t.shared.nextPromptAt = latest(t.shared.nextPromptAt, next)
		}
	}
	if len(p.targets) == maxPrompts {
		s.nextPromptAt = s.in.After(promptPeriod)
	}
}

func (s *scheduler) promptIfDue(p *prompts, w *watch, t *target) {
	dueAt := t.shared.nextPromptAt
	switch {
	case t.State == lustre.Idle && t.Kind == snapshot.OST && (t.hasNews() || t.isLost()):
	case t.State == lustre.Disconnected && !w.isForeign() && s.in.Now.Sub(latest(t.troubledAt, t.newsAt)) < promptWindow:
	default:
		return
	}
	askable := t.askable(s.servers.health)
	// Under lockdown an idle import may have a partner that the agent has never seen it try.
	mayHavePartner := t.State == lustre.Idle && len(t.Servers) == 0
	if len(askable) == 0 && !mayHavePartner {
		return
	}
	if t.hasNews() {
		dueAt = t.newsAt
	}
	if !s.in.Due(dueAt) {
		s.out.WakeBy(dueAt)
		return
	}
	p.add(s.in.Now, w, t, t.serverToTry(s.in.Now, askable))
}

// serverToTry is zero where Lustre's own choice will do. Naming a server spares the import the wait for a dead one,
// and is the only way to prompt an MDT's. Live servers take turns, so one that answers but lacks the target is not favoured.
func (t *target) serverToTry(now time.Time, askable []nid.NID) nid.NID {
	announced := !t.restartedAt.IsZero() && now.Sub(t.restartedAt) < restartWindow && slices.Contains(askable, t.server)
	switch {
	case t.State == lustre.Idle:
		return nid.NID{}
	case t.Kind == snapshot.OST && len(askable) == len(t.servers) && (!announced || len(askable) == 1):
		return nid.NID{}
	case announced:
		return t.server
	}
	return askable[(slices.Index(askable, t.Server)+1)%len(askable)]
}

// questionSilentServers sends one request of a mount's own to each server that misses pings and is not known to be lost.
// A reply excuses the server, and a request that fails too is the second sign.
func (s *scheduler) questionSilentServers(p *prompts) {
	for _, server := range s.servers.list {
		if server.Lost || server.Misses == 0 || server.questioned || !server.inUse {
			continue
		}
		if silentAt := server.Asked.Add(health.SilenceLimit); !s.in.Due(silentAt) {
			s.out.WakeBy(silentAt)
			continue
		}
		s.eachTarget(func(w *watch, t *target) {
			switch {
			case server.questioned || t.server != server.id || !t.State.Healthy() || t.Deactivated || !w.mayBeAsked():
			case t.Kind == snapshot.OST:
				server.questioned = true
				p.add(s.in.Now, w, t, nid.NID{})
			case t.Kind == snapshot.MDT && w.isMounted() && !s.running[w.probe(lookUp)]:
				server.questioned = true
				s.send(candidate{kind: lookUp, watch: w})
			}
		})
	}
}

// checkIdleInTurn wakes the idle OST that was checked longest ago. An idle import sends nothing, so it would never
// learn that its target has gone or moved.
func (s *scheduler) checkIdleInTurn(p *prompts) {
	var oldest *target
	var owner *watch
	s.eachTarget(func(w *watch, t *target) {
		isIdle := t.State == lustre.Idle && t.Kind == snapshot.OST && !t.Deactivated && !t.isLost()
		if isIdle && w.mayBeAsked() && w.judgement.Ready && (oldest == nil || t.shared.checkedAt.Before(oldest.shared.checkedAt)) {
			oldest, owner = t, w
		}
	})
	if oldest == nil || s.in.Once {
		return
	}
	if dueAt := latest(s.nextCheckAt, oldest.shared.checkedAt.Add(checkPeriod)); !s.in.Due(dueAt) {
		s.out.WakeBy(dueAt)
		return
	}
	s.nextCheckAt = s.in.Now.Add(checkGap(s.size()))
	p.add(s.in.Now, owner, oldest, nid.NID{})
}

// afterPrompt looks soon at what has come of it, unless it was a routine check.
func (m *Monitor) afterPrompt(clock decide.Clock) {
	for _, w := range m.watches {
		if w.prompted {
			w.prompted = false
			w.nextReadAt = clock.After(100 * time.Millisecond)
		}
	}
}

// pingTargets asks the lost targets whose imports still look connected, once their server may answer.
// Such an import may be stale: the server can have started again, with or without the target.
func (s *scheduler) pingTargets() {
	asked := map[nid.NID][]action.MountTarget{}
	s.eachTarget(func(w *watch, t *target) {
		if t.isLost() && t.State == lustre.Full && w.mayBeAsked() && mayAnswer(s.servers.health[t.Server]) {
			asked[t.Server] = append(asked[t.Server], action.MountTarget{Mount: w.handle(), Target: t.handle()})
		}
	})
	for _, server := range s.servers.list {
		id := ProbeID{kind: pingTargets, server: server.id}
		if len(asked[server.id]) > 0 && s.isFreeAt(id, server.pingTargetsAt) {
			s.start(id, action.PingTargets{Targets: asked[server.id]})
		}
	}
}

func (m *Monitor) afterPingTargets(clock decide.Clock, id nid.NID, result action.TargetsPinged) {
	s := m.servers.byID[id]
	if s == nil {
		return
	}
	s.pingTargetsAt = clock.After(promptPeriod + s.crowd.ProbeDelay(clock.Draw()))
	if len(result.Replied) > 0 {
		m.answered(s, clock.Now)
	}
	for _, w := range m.watches {
		for _, replied := range result.Replied {
			if t := w.byName[replied.Target.Target]; t != nil && w.handle() == replied.Mount && t.State == lustre.Full {
				t.server = t.Server
				t.forgetLoss()
			}
		}
	}
}
