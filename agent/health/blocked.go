package health

import (
	"slices"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const (
	blockedAfter = 15 * time.Second
	// idleWakeups is how often a second a thread may wake and still be waiting: Lustre's waits check their timeouts each second.
	idleWakeups = 3
)

// Waits follows the threads that sleep inside Lustre from one scan to the next.
type Waits struct {
	scanned time.Time
	threads []wait
}

// wait is a thread as it was last seen asleep.
type wait struct {
	lustre.Waiter
	seenAt time.Time
}

// Next takes in a scan. A thread's wait goes on if it is in the same call and has hardly run.
func (w Waits) Next(now time.Time, waiters []lustre.Waiter) Waits {
	next := Waits{scanned: now}
	for _, thread := range waiters {
		before, found := w.find(now, thread)
		if thread.Call == lustre.Running {
			// On a busy node a thread that woke to check its timeout stays in line for a processor, and its call
			// cannot be seen. One that is found so twice in a row is at work.
			if found && before.seenAt.Equal(w.scanned) {
				next.threads = append(next.threads, before)
			}
			continue
		}
		switch {
		case found && before.Call == thread.Call:
			thread.Since = before.Since
		case thread.Since.IsZero():
			thread.Since = now
		default:
			// Counted back from now, it is on the clock that does not jump.
			thread.Since = now.Add(-max(now.Sub(thread.Since), 0))
		}
		next.threads = append(next.threads, wait{Waiter: thread, seenAt: now})
	}
	return next
}

// find returns a thread's entry from the last scan, unless it has run much since.
func (w Waits) find(now time.Time, thread lustre.Waiter) (before wait, found bool) {
	for _, before := range w.threads {
		if before.Thread == thread.Thread {
			allowed := uint64(now.Sub(before.seenAt).Seconds()+1) * idleWakeups
			return before, thread.Wakeups-before.Wakeups <= allowed
		}
	}
	return wait{}, false
}

// Blocked lists the processes with a thread that has waited for long, the longest wait first.
// Those that are queued behind another count only while one is blocked inside Lustre itself.
func (w Waits) Blocked() []snapshot.Task {
	var long []snapshot.Task
	for _, thread := range w.threads {
		if thread.seenAt.Sub(thread.Since) >= blockedAfter {
			long = append(long, thread.Task)
		}
	}
	blocked := []snapshot.Task{}
	if !slices.ContainsFunc(long, func(task snapshot.Task) bool { return !task.Queued }) {
		return blocked
	}
	slices.SortStableFunc(long, func(a, b snapshot.Task) int { return a.Since.Compare(b.Since) })
	for _, task := range long {
		isListed := slices.ContainsFunc(blocked, func(listed snapshot.Task) bool { return listed.PID == task.PID })
		if !isListed {
			blocked = append(blocked, task)
		}
	}
	return blocked
}
