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
	threads []lustre.Waiter
}

// Next takes in a scan. A thread's wait goes on if it is in the same call and has hardly run.
func (w Waits) Next(now time.Time, waiters []lustre.Waiter) Waits {
	next := Waits{scanned: now, threads: slices.Clone(waiters)}
	allowed := uint64(now.Sub(w.scanned).Seconds()+1) * idleWakeups
	for i, thread := range next.threads {
		next.threads[i].Since = now
		for _, before := range w.threads {
			if before.Thread == thread.Thread && before.Call == thread.Call && thread.Wakeups-before.Wakeups <= allowed {
				next.threads[i].Since = before.Since
			}
		}
	}
	return next
}

// Blocked lists the processes with a thread that has waited for long.
func (w Waits) Blocked() []snapshot.Task {
	blocked := []snapshot.Task{}
	for _, thread := range w.threads {
		listed := slices.ContainsFunc(blocked, func(task snapshot.Task) bool { return task.PID == thread.PID })
		if !listed && w.scanned.Sub(thread.Since) >= blockedAfter {
			blocked = append(blocked, thread.Task)
		}
	}
	return blocked
}
