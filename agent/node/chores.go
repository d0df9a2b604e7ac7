package node

import (
	"slices"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/internal/stackfsm"
	"github.com/lustre-agent/lustre-agent/agent/internal/tuning"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

const (
	// shutdownUnitPeriod is how often the unit is started again, in case someone has stopped it.
	shutdownUnitPeriod = 6 * time.Hour
	saveRetry          = 10 * time.Second
)

// chore is an action that is repeated, and tried again sooner or later if it fails.
type chore struct {
	call  slot
	retry decide.Retry
}

// isDue reports whether the chore may start. If only the time is missing, it asks for a turn then.
func (c *chore) isDue(e *env) bool {
	if !c.call.busy() && !e.Due(c.retry.At) {
		e.wakeBy(c.retry.At)
	}
	return !c.call.busy() && e.Due(c.retry.At)
}

func (c *chore) failed(e *env, longestWait time.Duration) {
	c.retry = c.retry.Failed(e.Clock, longestWait, snapshot.Verdict{})
}

// chores is the work that belongs to the whole node, and to no mount.
type chores struct {
	tuner        tuning.Tuner
	tuneCall     slot
	shutdownUnit chore
	save         chore
}

func (c *chores) decide(e *env, f *fileSystems) {
	e.guards.release(e, f)
	e.runtime.keepFresh(e, f)
	c.tuneNode(e)
	c.startShutdownUnit(e, f)
	c.saveRecords(e)
}

func (c *chores) tuneNode(e *env) {
	boot := e.ledger.Boot.Get()
	in := tuning.Input{Clock: e.Clock, Stage: "node", Written: boot.Tunables, Files: boot.TunedFiles}
	switch {
	case e.purpose == tearDown && e.stack.Phase < stackfsm.TakingDown:
		// With none wanted, those that were written are put back.
	case e.stack.Modules.Ready && e.stack.Phase < stackfsm.Draining:
		in.Wanted = e.config.tunables
	default:
		c.tuneCall.cancel()
		c.tuneCall = slot{}
		c.tuner = tuning.Tuner{}
		return
	}
	next, decision := tuning.Next(c.tuner, in)
	c.tuner = next
	e.carryOut(&c.tuneCall, decision, func(result action.Result) {
		next, outcome := tuning.Apply(c.tuner, e.Clock, in.Written, in.Files, result.(action.Tuned))
		c.tuner = next
		e.ledger.Boot.Update(func(boot *state.Boot) { boot.Tunables, boot.TunedFiles = outcome.Written, outcome.Files })
		e.note(outcome.Events(""))
	})
}

// startShutdownUnit makes sure that a dead server cannot hold up a reboot, once the agent has a mount of its own.
func (c *chores) startShutdownUnit(e *env, f *fileSystems) {
	hasMount := slices.ContainsFunc(f.groups, func(g *group) bool {
		return g.serving().Record.Owned && g.serving().Phase.InTable()
	})
	if !hasMount || e.purpose == tearDown || !c.shutdownUnit.isDue(e) {
		return
	}
	e.calls.start(&c.shutdownUnit.call, action.StartShutdownUnit{}, func(result action.Result) {
		if result.(action.Done).Err != nil {
			// A host with no systemd fails every time, so the tries become as rare as the repeats.
			c.shutdownUnit.failed(e, shutdownUnitPeriod)
			return
		}
		c.shutdownUnit.retry = decide.Retry{At: e.After(shutdownUnitPeriod)}
	})
}

func (c *chores) saveRecords(e *env) {
	if !e.ledger.Unsaved() || !c.save.isDue(e) {
		return
	}
	e.calls.start(&c.save.call, action.SaveRecords{}, func(result action.Result) {
		if result.(action.Done).Err != nil {
			c.save.failed(e, saveRetry)
			return
		}
		c.save.retry = decide.Retry{}
	})
}
