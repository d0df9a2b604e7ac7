package monitor

import (
	"slices"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/internal/latency"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// noteOutages keeps the time that requests spend in an outage or a failover from counting as slowness.
func noteOutages(requests *latency.Tracker, now time.Time, verdict snapshot.Verdict, targets []snapshot.Target) {
	if decide.IsFault(verdict) {
		requests.Interrupt(now)
	}
	for _, target := range targets {
		if !works(target) {
			requests.InterruptTarget(now, target.Name)
		}
	}
}

func works(target snapshot.Target) bool {
	return target.State == snapshot.TargetUp || target.State == snapshot.TargetIdle
}

// mayBlockTasks reports whether a mount is in a state that makes its users wait.
func mayBlockTasks(requests *latency.Tracker, verdict snapshot.Verdict, targets []snapshot.Target) bool {
	// Calls to a deactivated target fail at once, and I/O goes on without the MGS.
	isAwaited := func(target snapshot.Target) bool {
		return !works(target) && target.State != snapshot.TargetDeactivated && target.Kind != snapshot.MGS
	}
	return decide.IsFault(verdict) || requests.Waiting() || slices.ContainsFunc(targets, isAwaited)
}
