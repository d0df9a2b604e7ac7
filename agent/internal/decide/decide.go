// Package decide has what the node's state machines share: the time that they are given, and the decision that they return.
//
// A machine is pure. Its state and its input go in; its next state, an action and a time to wake come out.
package decide

import (
	"math/rand/v2"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// CalmPeriod is how often something that works is looked at again.
const CalmPeriod = 15 * time.Second

// Clock is the present moment on one node.
type Clock struct {
	Now time.Time
	// Seed differs from node to node, so that a fleet that started together does not act together.
	Seed uint64
	// Once means that the agent ends when everything has been tried, so a failure is not tried again.
	Once bool
}

// Due reports whether a time has come. The zero time has.
func (c Clock) Due(at time.Time) bool { return !at.After(c.Now) }

// Draw returns a number from 0 to 1 that looks random, but depends only on the node and the moment.
func (c Clock) Draw() float64 {
	source := rand.NewPCG(c.Seed, uint64(c.Now.UnixNano()))
	source.Uint64() // The first number is too much like the seeds.
	return float64(source.Uint64()>>11) / (1 << 53)
}

// After returns the time after a delay, plus up to a quarter of it.
func (c Clock) After(delay time.Duration) time.Time {
	return c.Now.Add(delay + time.Duration(c.Draw()*float64(delay/4)))
}

// BackOff returns the time of the next try. The delay starts at a second, and doubles with each earlier failure.
func (c Clock) BackOff(failures int, longest time.Duration) time.Time {
	if c.Once {
		return c.Now.Add(time.Hour)
	}
	return c.After(min(time.Second<<min(failures, 16), longest))
}

// Retry is the memory of tries that have failed in a row. The zero value is due at once.
type Retry struct {
	Failures int
	At       time.Time
	// Fault says why the last try failed.
	Fault snapshot.Verdict
}

// Failed returns the memory after one more failure.
func (r Retry) Failed(clock Clock, longest time.Duration, fault snapshot.Verdict) Retry {
	return Retry{Failures: r.Failures + 1, At: clock.BackOff(r.Failures, longest), Fault: fault}
}

// Decision is what a machine asks of the loop.
type Decision struct {
	// Start is nil if there is nothing to do. Its result comes back to the same machine.
	Start action.Action
	// Cancel gives up the machine's running action. Its result still comes back.
	Cancel bool
	// Events need only their reason, file system and message, and whether they are warnings.
	Events []snapshot.Event
	// WakeAt is zero if the machine waits only for a result or for new input.
	WakeAt time.Time
}

// WakeBy asks for a turn at the given time, or earlier.
func (d *Decision) WakeBy(at time.Time) {
	if d.WakeAt.IsZero() || at.Before(d.WakeAt) {
		d.WakeAt = at
	}
}

// Note adds an ordinary event.
func (d *Decision) Note(reason snapshot.Reason, fileSystem, message string) {
	d.Events = append(d.Events, snapshot.Event{Reason: reason, FileSystem: fileSystem, Message: message})
}

// Warn adds a warning.
func (d *Decision) Warn(reason snapshot.Reason, fileSystem, message string) {
	d.Events = append(d.Events, snapshot.Event{Warning: true, Reason: reason, FileSystem: fileSystem, Message: message})
}

// Pending is the verdict on a mount that is on its way, with nothing known to be wrong.
func Pending(message string) snapshot.Verdict { return health.Fault(snapshot.Mounting, message, "") }

// IsFault reports whether a verdict names something that is wrong.
func IsFault(v snapshot.Verdict) bool {
	return !v.Ready && v.Reason != "" && v.Reason != snapshot.Mounting
}

// Degrade returns a verdict with one more impairment.
func Degrade(v snapshot.Verdict, reason snapshot.Reason, message string) snapshot.Verdict {
	shared := v.Degraded[:len(v.Degraded):len(v.Degraded)]
	v.Degraded = append(shared, snapshot.Impairment{Reason: reason, Message: message})
	return v
}
