package plan

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/host"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

func TestServersSettingsKeepTheOrderInWhichTheyCame(t *testing.T) {
	firstRelease := state.Boot{ServerSettings: map[string]string{"osc.b.checksums": "1", "osc.a.checksums": "1"}}
	boot := WithPushed(firstRelease, []state.Pushed{
		{Name: "osc.z.active", Value: "0"}, {Name: "osc.a.checksums", Value: "0"}, {Name: "osc.[^M]*.checksums", Value: "1"},
	})
	fs := fileSystem("a", "/mnt/a")
	var got []string
	for _, tunable := range OrderedTunables(PushedOf(boot), v1.ClientConfigSpec{}, host.Facts{}, &fs) {
		got = append(got, tunable.Name+"="+tunable.Value)
	}
	want := []string{"osc.b.checksums=1", "osc.z.active=0", "osc.a.checksums=0", "osc.[^M]*.checksums=1"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q; want %q", got, want)
	}
	if want := map[string]string{"osc.b.checksums": "1", "osc.a.checksums": "0"}; !maps.Equal(boot.ServerSettings, want) {
		t.Errorf("after a roll-back the agent would have %v; want %v", boot.ServerSettings, want)
	}
}

func TestAtTheLimitOfServerSettingsKnownOnesStillChange(t *testing.T) {
	name := func(i int) string { return fmt.Sprintf("osc.fs-OST%04x*.max_dirty_mb", i) }
	var many []state.Pushed
	for i := range maxPushed + 1 {
		many = append(many, state.Pushed{Name: name(i), Value: "1"})
	}
	boot := WithPushed(state.Boot{}, many)
	boot = WithPushed(boot, []state.Pushed{{Name: name(0), Value: "2"}, {Name: name(9999), Value: "2"}})
	if len(boot.Pushed) != maxPushed || boot.ServerSettings[name(0)] != "2" {
		t.Errorf("%d settings are kept, and the first is %q; want %d, and 2", len(boot.Pushed), boot.ServerSettings[name(0)], maxPushed)
	}
}

func TestServersMayUseCharacterClassesForDevices(t *testing.T) {
	for name, want := range map[string]bool{
		"osc.fs-OST000[1-3]-osc-[^M]*.active": true,
		"osc.*-osc-[-0-9a-f]*.active":         true,
		"osc.*.[i]mport":                      false,
		"[o]sc.*.active":                      false,
		"osc.[/].active":                      false,
		"osc.[a.active":                       false,
	} {
		if err := CheckPushed(name, "0"); (err == nil) != want {
			t.Errorf("%s: %v; want it taken: %t", name, err, want)
		}
	}
}

func checkPushedName(t *testing.T, name string) {
	if CheckPushed(name, "0") != nil {
		return
	}
	parts := strings.Split(name, ".")
	if strings.Contains(name, "/") || slices.Contains(parts, "") || strings.ContainsAny(parts[0]+parts[len(parts)-1], "*?[") {
		t.Errorf("%q is taken", name)
	}
}

func TestRandomPushedNamesHaveNoWildcardAtTheirEnds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	pieces := []string{"osc", ".", ".", "[", "]", "[a-f]", "[^M]", "*", "/", "active"}
	for range 20000 {
		var name strings.Builder
		for range 1 + random.IntN(7) {
			name.WriteString(pieces[random.IntN(len(pieces))])
		}
		checkPushedName(t, name.String())
	}
}

func FuzzCheckPushed(f *testing.F) {
	f.Add("osc.fs-OST000[1-3]-osc-[^M]*.active")
	f.Fuzz(checkPushedName)
}
