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
		remembered := TunedFiles{}
		for _, file := range files[i] {
			if winner[file] != i {
				continue
			}
			key := t.keyOf(tuning.Mount, file)
			tuner := fileTuner{path: file, name: path.Base(file), checkOnly: tuning.CheckOnly, outcome: &outcome}
			memory := tuner.tune(setting, tuning.Files[key])
			if memory != (TunedFile{}) {
				remembered[key] = memory
			}
		}
		if len(remembered) > 0 {
			outcome.Files = &remembered
		}
		outcomes = append(outcomes, outcome)
	}
	return outcomes
}

// fileTuner applies a setting to one of its files, and adds what happened to the setting's outcome.
type fileTuner struct {
	path, name string
	checkOnly  bool
	outcome    *Outcome
}

// tune takes what is remembered of the file, and returns what to remember from now on.
func (f fileTuner) tune(setting Setting, memory TunedFile) TunedFile {
	if setting.Restore {
		setting.Value = cmp.Or(memory.Earlier, valueToRestore(f.name, setting.Value))
		if setting.Value == "" {
			return TunedFile{}
		}
	}
	check := tunable.Check
	if setting.FromServer {
		check = tunable.CheckFromServer
	}
	if err := check(f.name, setting.Value); err != nil {
		f.reject(err.Error())
		return TunedFile{}
	}
	if setting.FromServer && memory.Pushed == setting.Value {
		f.reject(memory.Refusal)
		return memory
	}
	before, err := f.read()
	if err != nil {
		f.reject(fmt.Sprintf("%s cannot be read: %v", f.name, err))
		return memory
	}
	switch {
	case setting.Restore:
		f.enforce(setting, before)
		return TunedFile{}
	case setting.FromServer && f.checkOnly:
		f.enforce(setting, before)
		return memory
	case setting.FromServer:
		return TunedFile{Pushed: setting.Value, Refusal: f.write(setting.Value, before)}
	}
	earlier := memory.Earlier
	if earlier == "" && !setting.Applied && before != asRead(f.name, setting.Last) {
		earlier = trueSetting(f.path, before)
	}
	f.enforce(setting, before)
	return TunedFile{Earlier: earlier}
}

// enforce writes the setting unless it is in force.
func (f fileTuner) enforce(setting Setting, before string) {
	inForce := before == asRead(f.name, setting.Value)
	if !readsBack(f.name, setting.Value) {
		inForce = setting.Applied || f.checkOnly
	}
	switch {
	case inForce:
	case f.checkOnly:
		f.outcome.Found = cmp.Or(f.outcome.Found, valueToRestore(f.name, before))
		f.outcome.State, f.outcome.Message = snapshot.TunableDiffers, "it is "+before
	default:
		f.write(setting.Value, before)
	}
}

// write returns why the file did not take the value, or "".
func (f fileTuner) write(value, before string) (refusal string) {
	err := writeKernelFile(f.path, value)
	after, _ := f.read()
	want, verifiable := asRead(f.name, value), readsBack(f.name, value)
	switch {
	case err != nil && (!verifiable || after != want):
		// An error alone is no refusal: active=1 is taken, and still fails if the target does not answer.
		refusal = fmt.Sprintf("the kernel refused %s: %v; it stays %s", value, err, before)
		f.reject(refusal)
		return refusal
	case !verifiable:
		return ""
	case after != want && isNumber(after) && isNumber(want):
		refusal = fmt.Sprintf("the kernel took %s without an error, but it reads %s", value, after)
		f.reject(refusal)
	}
	if after != before && !f.outcome.Changed {
		f.outcome.Changed = true
		f.outcome.Replaced = valueToRestore(f.name, before)
	}
	return refusal
}

func (f fileTuner) read() (string, error) {
	text, err := readKernelFile(f.path)
	return settingIn(f.name, text), err
}

// reject marks the setting as rejected, if there is a cause.
func (f fileTuner) reject(cause string) {
	if cause != "" {
		f.outcome.State, f.outcome.Message = snapshot.TunableRejected, cause
	}
}
