package latency

import (
	"fmt"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const (
	// A target is slow at slowFactor times its usual. But less than floor is never slow, and ceiling always is:
	// so a long spell cannot become the usual, and an agent that starts in the middle of one still finds it.
	slowFactor = 10
	floor      = time.Second
	ceiling    = 5 * time.Second
	// streakLength is how many windows in a row begin a slow spell, or end one.
	streakLength = 3
	// memory is how long a streak or a spell lasts with no new sign of it.
	memory = 3 * time.Minute
	// usualWindows is about how many windows the usual is the mean of: an hour of work.
	usualWindows = 240
	// longestAnswer is far beyond Lustre's timeouts. A longer time comes from a step of the wall clock.
	longestAnswer = time.Hour
)

// target is the history of one MDT or OST.
type target struct {
	name string
	kind snapshot.TargetKind
	// last is the latest read that found it connected.
	last      lustre.Requests
	judgeFrom time.Time
	// usual is the mean time of a request in the windows that were good, of which learnt have counted.
	usual  time.Duration
	learnt int
	spell  spell
}

// spell says whether a target is slow.
type spell struct {
	// evidence is empty unless it is.
	evidence string
	began    time.Time
	// streak counts the latest windows that say otherwise.
	streak int
	// slowAt is the end of the last slow window.
	slowAt time.Time
}

// window is what a target did between two reads. Its InFlight is that at the end.
type window struct {
	lustre.Requests
	target *target
	length time.Duration
	// stalled means that requests waited throughout, and that nothing but a ping was answered.
	stalled bool
}

func (t *target) advance(now lustre.Requests, length time.Duration) window {
	w := window{target: t, length: length}
	before := t.last
	if !now.Timed && !now.Counted {
		t.last.InFlight = 0
		return w
	}
	t.last = now
	w.Timed, w.Counted = now.Timed, now.Counted
	w.InFlight = max(now.InFlight, 0)
	if before.Counted {
		w.Timeouts = max(now.Timeouts-before.Timeouts, 0)
	}
	all, work := now.All.Minus(before.All), now.Work.Minus(before.Work)
	// Counts go back when someone clears them, and times when the wall clock is set back.
	isSound := all.Count >= 0 && all.Time >= 0 && all.Mean() < longestAnswer && now.Bytes >= before.Bytes
	if !before.Timed || !now.Timed || !isSound {
		return w
	}
	w.All = all
	w.Bytes = now.Bytes - before.Bytes
	if work.Count > 0 && work.Time > 0 {
		w.Work = work
	}
	w.stalled = before.InFlight > 0 && now.InFlight > 0 && work.Count == 0 && all.Count <= 1
	return w
}

// sign is what one window says of a target.
type sign uint8

const (
	noSign sign = iota
	goodSign
	slowSign
)

func (t *target) limit() time.Duration {
	if t.learnt == 0 {
		return ceiling
	}
	return min(max(slowFactor*t.usual, floor), ceiling)
}

func (w window) sign(l load) sign {
	mean, limit := w.Work.Mean(), w.target.limit()
	switch {
	case w.stalled:
		return slowSign
	case w.Work.Count == 0:
		return noSign
	case mean < limit/2, w.isOwnDoing(l):
		return goodSign
	case mean < limit:
		return noSign
	case w.Work.Time < w.length/3:
		// Hardly anyone waited. It may be one probe of the agent's, which was late to take its answer.
		return noSign
	}
	return slowSign
}

// isOwnDoing reports whether the node's own load explains a window's times. A full link delays every target alike.
func (w window) isOwnDoing(l load) bool {
	others := l.work
	if w.target.kind == snapshot.OST {
		others = others.Minus(w.Work)
	}
	standsOut := others.Count > 0 && w.Work.Mean() >= slowFactor*others.Mean()
	return l.heavy && !standsOut
}

// take moves the spell on by one window.
func (t *target) take(now time.Time, w window, sign sign) {
	s := &t.spell
	if now.Sub(s.slowAt) > memory {
		*s = spell{}
	}
	if sign == slowSign {
		s.slowAt = now
	}
	isSlow := s.evidence != ""
	switch {
	case sign == noSign:
	case isSlow == (sign == slowSign):
		s.streak = 0
	case s.streak+1 < streakLength:
		s.streak++
	case isSlow:
		*s = spell{}
	default:
		*s = spell{evidence: t.describe(w), began: now, slowAt: now}
	}
	if sign == goodSign && !isSlow {
		t.learnt = min(t.learnt+1, usualWindows)
		t.usual += (w.Work.Mean() - t.usual) / time.Duration(t.learnt)
	}
}

func (t *target) describe(w window) string {
	text := fmt.Sprintf("%s took %v for a request", t.name, rounded(w.Work.Mean()))
	if w.stalled {
		text = fmt.Sprintf("%s left its requests unanswered for %v", t.name, w.length.Round(time.Second))
	}
	if t.learnt > 0 {
		text += fmt.Sprintf(", where %v is usual", rounded(t.usual))
	}
	return text
}

// rounded keeps two digits.
func rounded(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 100 {
		unit *= 10
	}
	return d.Round(unit)
}
