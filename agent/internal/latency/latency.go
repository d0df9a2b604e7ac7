// Package latency follows a mount's requests from one read of the kernel's counts to the next. It sums them up, and
// says when a target is far slower than its own usual.
//
// It does no I/O and reads no clock. The time between two reads of a target is called a window.
package latency

import (
	"fmt"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const (
	// settleTime is how long after an outage the answers are not judged. They include those that waited for its end.
	settleTime = 30 * time.Second
	// A node that moves a good share of the most that it ever has, and more than a trickle, is under its own load.
	loadShare   = 0.25
	trickleRate = 8 << 20 // bytes a second
)

// Tracker is what is known of one mount's requests. The zero value is ready for use.
type Tracker struct {
	targets map[string]*target
	readAt  time.Time
	// judgeFrom is when the first window that is judged may begin.
	judgeFrom time.Time
	// peakRate is the most bytes a second that the mount has moved in one window.
	peakRate float64

	summary *snapshot.Requests
	message string
	waiting bool
}

// Interrupt notes that the mount does not work. Call it for as long as that lasts.
func (t *Tracker) Interrupt(now time.Time) {
	t.judgeFrom = now.Add(settleTime)
	t.message = ""
	for _, target := range t.targets {
		target.spell = spell{}
	}
}

// InterruptTarget notes that one target is not connected. Call it for as long as that lasts.
func (t *Tracker) InterruptTarget(now time.Time, name string) {
	if target := t.targets[name]; target != nil {
		target.judgeFrom = now.Add(settleTime)
	}
}

// Observe takes in a read. A target that it has no counts for is idle.
func (t *Tracker) Observe(now time.Time, imports []lustre.Import, counts map[string]lustre.Requests) {
	windows := t.advance(now, imports, counts)
	t.sumUp(windows)
	t.judge(now, windows)
	t.readAt = now
}

// advance returns a window for each MDT and OST, and forgets those that have left the file system.
func (t *Tracker) advance(now time.Time, imports []lustre.Import, counts map[string]lustre.Requests) []window {
	targets := make(map[string]*target, len(imports))
	windows := make([]window, 0, len(imports))
	for _, imp := range imports {
		if imp.Kind == snapshot.MGS {
			continue
		}
		known := t.targets[imp.Target]
		if known == nil {
			known = &target{name: imp.Target, kind: imp.Kind}
		}
		targets[imp.Target] = known
		w := known.advance(counts[imp.Target], now.Sub(t.readAt))
		if w.Timeouts > 0 {
			// The client reconnects after a timeout, perhaps too quickly for anyone to see it.
			known.judgeFrom = now.Add(settleTime)
		}
		windows = append(windows, w)
	}
	t.targets = targets
	return windows
}

func (t *Tracker) sumUp(windows []window) {
	var sum snapshot.Requests
	if t.summary != nil {
		sum.MDT, sum.OST = t.summary.MDT, t.summary.OST
		sum.MDT.InFlight, sum.OST.InFlight = 0, 0
	}
	for _, w := range windows {
		sum.Timed = sum.Timed || w.Timed
		sum.Counted = sum.Counted || w.Counted
		kind := &sum.OST
		if w.target.kind == snapshot.MDT {
			kind = &sum.MDT
		}
		kind.Answered += uint64(w.All.Count)
		kind.Seconds += w.All.Time.Seconds()
		kind.InFlight += uint64(w.InFlight)
		kind.Timeouts += uint64(w.Timeouts)
		if mean := w.Work.Mean().Seconds(); mean > sum.SlowestSeconds {
			sum.SlowestTarget, sum.SlowestSeconds = w.target.name, mean
		}
	}
	if t.summary != nil || sum.Timed || sum.Counted {
		t.summary = &sum
	}
}

func (t *Tracker) judge(now time.Time, windows []window) {
	load := t.loadIn(windows)
	var slow []string
	var first *target
	t.waiting = false
	for _, w := range windows {
		target := w.target
		sign := noSign
		if t.readAt.Before(t.judgeFrom) || t.readAt.Before(target.judgeFrom) || now.Before(target.judgeFrom) {
			target.spell.streak = 0
		} else {
			sign = w.sign(load)
		}
		target.take(now, w, sign)
		t.waiting = t.waiting || sign == slowSign || w.stalled
		if target.spell.evidence == "" {
			continue
		}
		slow = append(slow, target.name)
		if first == nil || target.spell.began.Before(first.spell.began) {
			first = target
		}
	}
	t.message = ""
	if first != nil {
		t.message = fmt.Sprintf("far slower than usual: %s; at first %s", health.List(slow), first.spell.evidence)
	}
}

// load is what all the OSTs did in one window.
type load struct {
	work lustre.Timing
	// heavy means that the node's own requests may be what others queue behind.
	heavy bool
}

func (t *Tracker) loadIn(windows []window) load {
	var l load
	var rate float64
	for _, w := range windows {
		if w.target.kind == snapshot.OST && w.length > 0 {
			l.work = l.work.Plus(w.Work)
			rate += float64(w.Bytes) / w.length.Seconds()
		}
	}
	t.peakRate = max(t.peakRate, rate)
	l.heavy = rate >= max(trickleRate, loadShare*t.peakRate)
	return l
}

// Summary returns the totals, or nil if nothing could be read. It is never changed afterwards.
func (t *Tracker) Summary() *snapshot.Requests { return t.summary }

// Impairments returns Slow, if a target is. Its message changes only when the set of those targets does.
func (t *Tracker) Impairments() []snapshot.Impairment {
	if t.message == "" {
		return nil
	}
	return []snapshot.Impairment{{Reason: snapshot.Slow, Message: t.message}}
}

// Waiting reports whether some target was slow or silent in the last window, however briefly.
func (t *Tracker) Waiting() bool { return t.waiting }
