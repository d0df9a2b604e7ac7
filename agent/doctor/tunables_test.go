package doctor

import (
	"errors"
	"strings"
	"testing"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func TestEveryBadTunableIsNamedOnceWithItsResource(t *testing.T) {
	bad := func(name, setBy string) snapshot.Tunable {
		return snapshot.Tunable{Name: name, Value: "1", SetBy: setBy, State: snapshot.TunableUnknown, Message: "no such setting"}
	}
	fs := snapshot.FileSystem{Name: "scratch", Tunables: []snapshot.Tunable{
		bad("llite.*.first", v1.FileSystemKind),
		bad("osc.*.second", v1.FileSystemKind),
		bad("osc.*.third", v1.ClientConfigKind),
		{Name: "osc.*.good", State: snapshot.TunableApplied},
	}}
	fs.Degraded = []snapshot.Impairment{{Reason: snapshot.TunableNotApplied, Message: "llite.*.first=1: no such setting"}}
	node := &snapshot.Node{
		ClientConfig: "gpu", FileSystems: []snapshot.FileSystem{fs},
		Tunables: []snapshot.Tunable{bad("at_maxx", v1.ClientConfigKind)},
	}
	var chain, status strings.Builder
	if err := errors.Join(Examine(node).WriteText(&chain), WriteStatus(&status, node)); err != nil {
		t.Fatal(err)
	}
	want := []string{
		"llite.*.first=1: no such setting (set by LustreFileSystem scratch)",
		"osc.*.second=1: no such setting (set by LustreFileSystem scratch)",
		"osc.*.third=1: no such setting (set by LustreClientConfig gpu)",
		"at_maxx=1: no such setting (set by LustreClientConfig gpu)",
	}
	for _, text := range []string{chain.String(), status.String()} {
		for _, line := range want {
			if !strings.Contains(text, line) || strings.Count(text, "TunableNotApplied") != len(want) {
				t.Errorf("want %q, among %d tunables, in:\n%s", line, len(want), text)
			}
		}
	}
}
