// Package tuning decides when the tunables of one mount, or of the whole node, are read and written. It is pure.
package tuning

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

// Phase is what a tuner is doing.
type Phase uint8

// The values of [Phase].
const (
	Resting Phase = iota
	// Reading learns the values that are about to be replaced, so that they are recorded first.
	Reading
	Writing
)

// Tuner keeps one set of tunables as wanted.
type Tuner struct {
	Phase Phase
	// Tried means that the tunables have been written once, or that that has failed.
	Tried  bool
	Report []snapshot.Tunable

	wanted  []plan.Tunable
	targets int
	// read means that the present values of the wanted tunables are in the record.
	read bool
	// fresh means that there are targets which have not been tuned yet.
	fresh bool
	retry decide.Retry
}

// Input is what bears on a set of tunables.
type Input struct {
	decide.Clock
	// Stage is a file system's name, or "node".
	Stage string
	// Mount is zero for the node's tunables.
	Mount   lustre.Mount
	Targets int
	Wanted  []plan.Tunable
	// Written is the record of what was written, and of what that replaced.
	Written state.Tunables
}

// Next decides whether to read or write now.
func Next(t Tuner, in Input) (Tuner, decide.Decision) {
	var out decide.Decision
	if t.Phase != Resting {
		return t, out
	}
	if len(in.Wanted)+len(in.Written) == 0 {
		return Tuner{Tried: true}, out
	}
	if !slices.Equal(in.Wanted, t.wanted) {
		t.wanted = in.Wanted
		t.read = false
		t.retry = decide.Retry{}
	}
	if t.Tried && in.Targets > t.targets {
		t.fresh = true
		t.retry.At = time.Time{}
	}
	t.targets = in.Targets
	if !in.Due(t.retry.At) {
		out.WakeBy(t.retry.At)
		return t, out
	}
	lacksOriginal := func(tunable plan.Tunable) bool { return needsOriginal(tunable, in.Written) }
	t.Phase = Writing
	if !t.read && slices.ContainsFunc(t.wanted, lacksOriginal) {
		t.Phase = Reading
	}
	request := lustre.Tuning{Mount: in.Mount, Settings: plan.Settings(t.wanted, in.Written, t.fresh), CheckOnly: t.Phase == Reading}
	out.Start = action.Tune{Stage: in.Stage, Tuning: request}
	return t, out
}

func needsOriginal(tunable plan.Tunable, written state.Tunables) bool {
	record := written[tunable.Name]
	return record.Replaced == "" && record.Value != tunable.Value
}

// Outcome is what a result changes outside the tuner.
type Outcome struct {
	Written state.Tunables
	// Drifted are the tunables that someone else had changed, and that were set back.
	Drifted []string
}

// Events tells of the drift, if there was any.
func (o Outcome) Events(fileSystem string) (out decide.Decision) {
	if len(o.Drifted) > 0 {
		out.Note(snapshot.DriftCorrected, fileSystem, "set back "+health.List(o.Drifted))
	}
	return out
}

// Apply takes in the result of the tuner's action.
func Apply(t Tuner, clock decide.Clock, written state.Tunables, result action.Tuned) (Tuner, Outcome) {
	wasReading := t.Phase == Reading
	t.Phase = Resting
	switch {
	case result.Err != nil:
		t.Tried = true
		t.retry = t.retry.Failed(clock, decide.CalmPeriod, health.Fault(snapshot.TunableNotApplied, result.Err.Error(), ""))
		return t, Outcome{Written: written}
	case wasReading:
		t.read = true
		return t, Outcome{Written: withOriginals(written, t.wanted, result.Outcomes)}
	}
	tuned := plan.ReadOutcomes(t.wanted, written, t.fresh, result.Outcomes)
	t.Tried = true
	t.Report = tuned.Report
	t.fresh = false
	// The cost of a look grows with the targets.
	t.retry = decide.Retry{At: clock.After(max(decide.CalmPeriod, time.Duration(t.targets)*50*time.Millisecond))}
	return t, Outcome{Written: tuned.Written, Drifted: tuned.Drifted}
}

func withOriginals(written state.Tunables, wanted []plan.Tunable, outcomes []lustre.Outcome) state.Tunables {
	next := state.Tunables{}
	maps.Copy(next, written)
	for _, outcome := range outcomes {
		at := slices.IndexFunc(wanted, func(tunable plan.Tunable) bool { return tunable.Name == outcome.Name })
		if at >= 0 && outcome.Found != "" && needsOriginal(wanted[at], written) {
			next[outcome.Name] = state.Tunable{Value: written[outcome.Name].Value, Replaced: outcome.Found}
		}
	}
	return next
}

// Complaint names the tunables that are not as wanted. It is empty if all are.
func (t Tuner) Complaint() string {
	if t.retry.Fault.Reason != "" {
		return "the tunables cannot be set: " + t.retry.Fault.Message
	}
	var complaints []string
	for _, tunable := range t.Report {
		if tunable.State != snapshot.TunableApplied {
			complaints = append(complaints, fmt.Sprintf("%s=%s: %s", tunable.Name, tunable.Value, tunable.Message))
		}
	}
	return health.List(complaints)
}
