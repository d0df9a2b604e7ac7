package doctor

import (
	"fmt"
	"slices"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// withEveryTunable replaces a file system's summary of its bad tunables with one impairment for each.
func withEveryTunable(node *snapshot.Node, fs snapshot.FileSystem) snapshot.FileSystem {
	notes := tunableNotes(node, fs.Name, fs.Tunables)
	if len(notes) == 0 {
		return fs
	}
	isSummary := func(note snapshot.Impairment) bool { return note.Reason == snapshot.TunableNotApplied }
	others := slices.DeleteFunc(slices.Clone(fs.Degraded), isSummary)
	fs.Degraded = append(others, notes...)
	return fs
}

func tunableNotes(node *snapshot.Node, fileSystem string, tunables []snapshot.Tunable) (notes []snapshot.Impairment) {
	for _, tunable := range tunables {
		if tunable.State == snapshot.TunableApplied {
			continue
		}
		message := fmt.Sprintf("%s=%s: %s", tunable.Name, tunable.Value, tunable.Message)
		switch {
		case tunable.FromServer:
			message += " (set by a server)"
		case tunable.SetBy == v1.FileSystemKind:
			message += fmt.Sprintf(" (set by %s %s)", tunable.SetBy, fileSystem)
		case tunable.SetBy == v1.ClientConfigKind:
			message += fmt.Sprintf(" (set by %s %s)", tunable.SetBy, node.ClientConfig)
		}
		notes = append(notes, snapshot.Impairment{Reason: snapshot.TunableNotApplied, Message: message})
	}
	return notes
}
