package lustre

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/internal/tunable"
)

func (t tree) tune(tuning Tuning) []Outcome {
	settings := slices.Clone(tuning.Settings)
	slices.SortStableFunc(settings, func(a, b Setting) int { return cmp.Compare(writeRank(a.Name), writeRank(b.Name)) })
	// Where two names meet in one file the later wins, and the earlier must not keep undoing it.
	files, winner := make([][]string, len(settings)), map[string]int{}
	for i, setting := range settings {
		files[i] = t.find(tuning.Mount, setting.Name)
		for _, file := range files[i] {
			winner[file] = i
		}
	}
	var outcomes []Outcome
	for i, setting := range settings {
		outcome := Outcome{Name: setting.Name, State: snapshot.TunableApplied}
		if len(files[i]) == 0 {
			outcome.State, outcome.Message = snapshot.TunableUnknown, "this client has no such tunable"
		}
		for _, file := range files[i] {
			if winner[file] == i {
				tuneFile(file, setting, tuning.CheckOnly, &outcome)
			}
		}
		outcomes = append(outcomes, outcome)
	}
	return outcomes
}

func tuneFile(file string, setting Setting, checkOnly bool, outcome *Outcome) {
	name := path.Base(file)
	fail := func(state snapshot.TunableState, message string) { outcome.State, outcome.Message = state, message }
	if err := tunable.Check(name, setting.Value); err != nil {
		fail(snapshot.TunableRejected, err.Error())
		return
	}
	read := func() (string, error) {
		text, err := readKernelFile(file)
		return settingIn(name, text), err
	}
	before, err := read()
	want, verifiable := asRead(name, setting.Value), readsBack(name, setting.Value)
	switch {
	case err != nil:
		fail(snapshot.TunableRejected, fmt.Sprintf("%s cannot be read: %v", name, err))
		return
	case verifiable && before == want, !verifiable && (setting.Applied || checkOnly):
		return
	case checkOnly:
		outcome.Found = cmp.Or(outcome.Found, before)
		fail(snapshot.TunableDiffers, "it is "+before)
		return
	}
	if err := writeKernelFile(file, setting.Value); err != nil {
		fail(snapshot.TunableRejected, fmt.Sprintf("the kernel refused %s: %v; it stays %s", setting.Value, err, before))
		return
	}
	after, _ := read()
	if !verifiable {
		return
	}
	if after != before && !outcome.Changed {
		outcome.Changed, outcome.Replaced = true, before
	}
	if after != want && isNumber(after) && isNumber(want) {
		fail(snapshot.TunableRejected, fmt.Sprintf("the kernel took %s without an error, but it reads %s", setting.Value, after))
	}
}
