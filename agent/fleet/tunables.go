package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/kube/report"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// BadTunable is a setting and the nodes that could not put it in force. The message is that of the first.
type BadTunable struct {
	report.BadTunable
	Nodes []string `json:"nodes"`
}

// String spells the setting and what is wrong with it.
func (t BadTunable) String() string { return fmt.Sprintf("%s=%s: %s", t.Name, t.Value, t.Message) }

// badTunablesOf returns them sorted by resource and name.
func badTunablesOf(nodes []Node) []BadTunable {
	var list []BadTunable
	place := map[report.BadTunable]int{}
	for i := range nodes {
		node := &nodes[i]
		if node.silent {
			continue
		}
		for _, tunable := range node.report.BadTunables {
			key := tunable
			key.Message = ""
			if _, known := place[key]; !known {
				place[key] = len(list)
				list = append(list, BadTunable{BadTunable: tunable})
			}
			entry := &list[place[key]]
			entry.Nodes = append(entry.Nodes, node.Name)
		}
	}
	slices.SortStableFunc(list, func(a, b BadTunable) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Name, b.Name))
	})
	return list
}

// fileSystemTunables passes over a setting that has just been corrected, of which the nodes have yet to speak.
func fileSystemTunables(fs *v1.LustreFileSystem, nodes []Node) *State {
	return tunablesWarning(nodes, func(t BadTunable) bool {
		return t.Kind == v1.FileSystemKind && t.Resource == fs.Name && t.IsIn(fs.Spec.Tunables)
	})
}

// clientConfigTunables does the same, unless the setting may be one of a profile's.
func clientConfigTunables(config *v1.LustreClientConfig, nodes []Node) *State {
	return tunablesWarning(nodes, func(t BadTunable) bool {
		asked := config.Spec.Profile != "" || t.IsIn(config.Spec.Tunables)
		return t.Kind == v1.ClientConfigKind && t.Resource == config.Name && asked
	})
}

// tunablesWarning returns nil unless a resource has bad tunables.
// It names no node, since they come and go, and every node watches the status.
func tunablesWarning(nodes []Node, isItsOwn func(BadTunable) bool) *State {
	const next = "correct or remove them; 'kubectl lustre' has the causes and the nodes"
	var names, explained []string
	for _, tunable := range badTunablesOf(nodes) {
		if isItsOwn(tunable) {
			names = append(names, tunable.Name)
			explained = append(explained, tunable.String())
		}
	}
	if len(names) == 0 {
		return nil
	}
	message := strings.Join(explained, "; ")
	if len(message+report.NextStep+next) > maxMessage {
		message = fmt.Sprintf("%d are not applied: %s", len(names), strings.Join(names, ", "))
	}
	return &State{Reason: snapshot.TunableNotApplied, Message: message, Next: next}
}
