package report

import (
	"slices"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const (
	maxBadTunables = 32
	maxValue       = 40
	maxComplaint   = 160
)

// BadTunable is a setting that a node could not put in force.
type BadTunable struct {
	// Kind and Resource name the resource that asks for it. Both are empty for a setting from a server.
	Kind     string `json:"kind,omitempty"`
	Resource string `json:"resource,omitempty"`
	Name     string `json:"name"`
	Value    string `json:"value"`
	Message  string `json:"message,omitempty"`
}

// badTunables lists each once, though a client configuration's may fail on every mount.
func badTunables(state *snapshot.Node) (listed []BadTunable, more int) {
	var all []BadTunable
	add := func(fileSystem string, tunables []snapshot.Tunable) {
		for _, tunable := range tunables {
			if tunable.State == snapshot.TunableApplied {
				continue
			}
			bad := BadTunable{
				Kind: tunable.SetBy, Name: Clip(tunable.Name, maxName),
				Value: Clip(tunable.Value, maxValue), Message: Clip(tunable.Message, maxComplaint),
			}
			switch tunable.SetBy {
			case v1.FileSystemKind:
				bad.Resource = fileSystem
			case v1.ClientConfigKind:
				bad.Resource = state.ClientConfig
			}
			if !slices.ContainsFunc(all, bad.SameSetting) {
				all = append(all, bad)
			}
		}
	}
	add("", state.Tunables)
	for i := range state.FileSystems {
		add(state.FileSystems[i].Name, state.FileSystems[i].Tunables)
	}
	listed = first(all, maxBadTunables)
	return listed, len(all) - len(listed)
}

// SameSetting passes over the message, which may name a device or quote a value that moves.
func (t BadTunable) SameSetting(other BadTunable) bool {
	t.Message, other.Message = "", ""
	return t == other
}

// IsIn says whether a resource's tunables have this setting, with this value.
func (t BadTunable) IsIn(tunables map[string]string) bool {
	for name, value := range tunables {
		if Clip(name, maxName) == t.Name && Clip(value, maxValue) == t.Value {
			return true
		}
	}
	return false
}
