package plan

import (
	"maps"
	"slices"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/host"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

// Tunable is a wanted setting.
type Tunable struct {
	Name, Value string
	FromServer  bool
	// Optional ones are not reported where the client lacks them.
	Optional bool
	// SetBy is the kind of the resource that asks for it. It is empty for a setting from a server.
	SetBy string
	// Serial is that of a setting from a server.
	Serial uint64
}

// Tunables is [OrderedTunables] for servers' settings whose order is not known.
func Tunables(pushed map[string]string, client v1.ClientConfigSpec, facts host.Facts, fs *v1.LustreFileSystem) []Tunable {
	return OrderedTunables(PushedOf(state.Boot{ServerSettings: pushed}), client, facts, fs)
}

// OrderedTunables returns the settings for one mount or, with no file system, for the whole node.
// They are in rising order of precedence: the servers', the profile's, the client configuration's, the file system's.
func OrderedTunables(pushed []state.Pushed, client v1.ClientConfigSpec, facts host.Facts, fs *v1.LustreFileSystem) []Tunable {
	var list []Tunable
	for _, p := range pushed {
		if lustre.PerMount(p.Name) == (fs != nil) {
			// A server sends the same list to every node, other servers and other file systems' settings included.
			list = append(list, Tunable{Name: p.Name, Value: p.Value, FromServer: true, Optional: true, Serial: p.Serial})
		}
	}
	add := func(values map[string]string, mark func(*Tunable)) {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			if lustre.PerMount(name) == (fs != nil) {
				tunable := Tunable{Name: name, Value: values[name]}
				mark(&tunable)
				list = append(slices.DeleteFunc(list, func(t Tunable) bool { return t.Name == name }), tunable)
			}
		}
	}
	settings := profileOf(client, facts)
	add(settings.Tunables, func(t *Tunable) { t.SetBy, t.Optional = v1.ClientConfigKind, settings.Optional[t.Name] })
	add(client.Tunables, func(t *Tunable) { t.SetBy = v1.ClientConfigKind })
	if fs != nil {
		add(fs.Spec.Tunables, func(t *Tunable) { t.SetBy = v1.FileSystemKind })
	}
	return list
}

// Settings returns what to write: first the values to put back for settings that are no longer wanted, then the wanted ones.
// Fresh says that there are devices which have not been tuned yet.
func Settings(wanted []Tunable, written state.Tunables, fresh bool) []lustre.Setting {
	var settings []lustre.Setting
	for _, name := range slices.Sorted(maps.Keys(written)) {
		if !slices.ContainsFunc(wanted, func(t Tunable) bool { return t.Name == name }) {
			settings = append(settings, lustre.Setting{Name: name, Value: written[name].Replaced, Restore: true})
		}
	}
	for _, t := range wanted {
		last := written[t.Name].Value
		settings = append(settings, lustre.Setting{
			Name: t.Name, Value: t.Value, FromServer: t.FromServer,
			Last: last, Applied: !fresh && last == t.Value,
		})
	}
	return settings
}

// Tuned is the result of writing settings.
type Tuned struct {
	Report  []snapshot.Tunable
	Written state.Tunables
	// Set are the names whose value changed, and Drifted those of them that had been right before.
	Set, Drifted []string
}

// ReadOutcomes pairs the wanted settings with what became of them.
func ReadOutcomes(wanted []Tunable, written state.Tunables, fresh bool, outcomes []lustre.Outcome) Tuned {
	tuned := Tuned{Report: []snapshot.Tunable{}, Written: state.Tunables{}}
	for _, outcome := range outcomes {
		if outcome.Changed {
			tuned.Set = append(tuned.Set, outcome.Name)
		}
		at := slices.IndexFunc(wanted, func(t Tunable) bool { return t.Name == outcome.Name })
		if at < 0 || wanted[at].Optional && outcome.State == snapshot.TunableUnknown {
			continue
		}
		t, before := wanted[at], written[outcome.Name]
		tuned.Report = append(tuned.Report, snapshot.Tunable{
			Name: t.Name, Value: t.Value, FromServer: t.FromServer, SetBy: t.SetBy,
			State: outcome.State, Message: outcome.Message,
		})
		if t.FromServer {
			// It is neither kept up nor put back.
			continue
		}
		if outcome.Changed && !fresh && before.Value == t.Value {
			tuned.Drifted = append(tuned.Drifted, t.Name)
		}
		if before.Replaced == "" && before.Value != t.Value {
			before.Replaced = outcome.Replaced
		}
		if outcome.State == snapshot.TunableApplied {
			before.Value = t.Value
		}
		if before != (state.Tunable{}) {
			tuned.Written[t.Name] = before
		}
	}
	return tuned
}
