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

	// asked is the input's list, and wanted the part of it that holds for this mount.
	asked, wanted []plan.Tunable
	targets       int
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
	Files   lustre.TunedFiles
	// FirstPushed leaves out the servers' settings from before the mount began.
	// A server sends a new mount all that still hold, and tells nobody of one that was deleted.
	FirstPushed uint64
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
	if !slices.Equal(in.Wanted, t.asked) {
		t.asked = in.Wanted
		t.wanted = slices.DeleteFunc(slices.Clone(in.Wanted), func(tunable plan.Tunable) bool {
			return tunable.FromServer && tunable.Serial < in.FirstPushed
		})
		t.read = false
		t.retry = decide.Retry{}
	}
	if t.Tried && in.Targets > t.targets {
		t.fresh = true
		t.read = false
		t.retry.At = time.Time{}
	}
	t.targets = in.Targets
	if !in.Due(t.retry.At) {
		out.WakeBy(t.retry.At)
		return t, out
	}
	lacksOriginal := func(tunable plan.Tunable) bool {
		return needsOriginal(tunable, in.Written) || t.fresh && !tunable.FromServer
	}
	t.Phase = Writing
	if !t.read && slices.ContainsFunc(t.wanted, lacksOriginal) {
		t.Phase = Reading
	}
	request := lustre.Tuning{
		Mount:     in.Mount,
		Settings:  plan.Settings(t.wanted, in.Written, t.fresh),
		Files:     in.Files,
		CheckOnly: t.Phase == Reading,
	}
	out.Start = action.Tune{Stage: in.Stage, Tuning: request}
	return t, out
}

func needsOriginal(tunable plan.Tunable, written state.Tunables) bool {
	record := written[tunable.Name]
	return !tunable.FromServer && record.Replaced == "" && record.Value != tunable.Value
}

// Outcome is what a result changes outside the tuner.
type Outcome struct {
	Written state.Tunables
	Files   lustre.TunedFiles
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
func Apply(t Tuner, clock decide.Clock, written state.Tunables, files lustre.TunedFiles, result action.Tuned) (Tuner, Outcome) {
	wasReading := t.Phase == Reading
	t.Phase = Resting
	switch {
	case result.Err != nil:
		t.Tried = true
		t.retry = t.retry.Failed(clock, decide.CalmPeriod, health.Fault(snapshot.TunableNotApplied, result.Err.Error(), ""))
		return t, Outcome{Written: written, Files: files}
	case wasReading:
		t.read = true
		return t, Outcome{Written: withOriginals(written, t.wanted, result.Outcomes), Files: withFiles(files, result.Outcomes)}
	}
	tuned := plan.ReadOutcomes(t.wanted, written, t.fresh, result.Outcomes)
	t.Tried = true
	t.Report = tuned.Report
	t.fresh = false
	// The cost of a look grows with the targets.
	t.retry = decide.Retry{At: clock.After(max(decide.CalmPeriod, time.Duration(t.targets)*50*time.Millisecond))}
	return t, Outcome{Written: tuned.Written, Files: withFiles(nil, result.Outcomes), Drifted: tuned.Drifted}
}

// withFiles returns what is known of some files, and over that what the outcomes have to remember.
func withFiles(known lustre.TunedFiles, outcomes []lustre.Outcome) lustre.TunedFiles {
	files := lustre.TunedFiles{}
	maps.Copy(files, known)
	for _, outcome := range outcomes {
		if outcome.Files != nil {
			maps.Copy(files, *outcome.Files)
		}
	}
	return files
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
// A server's do not count: it sends one value to all kinds of client, and nothing on this node could mend that.
func (t Tuner) Complaint() string {
	if t.retry.Fault.Reason != "" {
		return "the tunables cannot be set: " + t.retry.Fault.Message
	}
	var complaints []string
	for _, tunable := range t.Report {
		if tunable.State != snapshot.TunableApplied && !tunable.FromServer {
			complaints = append(complaints, fmt.Sprintf("%s=%s: %s", tunable.Name, tunable.Value, tunable.Message))
		}
	}
	return health.List(complaints)
}
