package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/config"
	"github.com/lustre-agent/lustre-agent/agent/host"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

func fileSystem(name, root string) v1.LustreFileSystem {
	return v1.LustreFileSystem{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.FileSystemSpec{Source: "10.0.0.1@tcp:/fs", MountRoot: root}}
}

func client(name string, priority int32) v1.LustreClientConfig {
	return v1.LustreClientConfig{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.ClientConfigSpec{Priority: priority}}
}

func TestNewcomerCannotTakeAMountRoot(t *testing.T) {
	last := &state.Config{FileSystems: []v1.LustreFileSystem{fileSystem("z", "/mnt/z")}}
	got := Accept(time.Now(), last, config.Set{FileSystems: []v1.LustreFileSystem{fileSystem("a", "/mnt/z/a"), fileSystem("z", "/mnt/z")}})
	if len(got.FileSystems) != 1 || got.FileSystems[0].Name != "z" || !strings.Contains(got.Refused["a"], "overlaps /mnt/z of z") {
		t.Errorf("got %+v; want z kept and a refused", got)
	}
}

func TestSelectorThatStopsMatchingRemoves(t *testing.T) {
	fs := fileSystem("a", "/mnt/a")
	fs.Spec.NodeSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"gpu": "yes"}}
	set := config.Set{FileSystems: []v1.LustreFileSystem{fs}}
	if got := Accept(time.Now(), nil, set); len(got.FileSystems)+len(got.Refused) != 0 {
		t.Errorf("an unselected node got %+v", got)
	}
	if got := Accept(time.Now(), &state.Config{FileSystems: set.FileSystems}, set); got.FileSystems[0].DeletionTimestamp == nil {
		t.Error("a node that is no longer selected keeps wanting it")
	}
}

func TestHighestPriorityWinsAndATieNamesBoth(t *testing.T) {
	won := Accept(time.Now(), nil, config.Set{ClientConfigs: []v1.LustreClientConfig{client("low", 0), client("high", 1), client("lower", 0)}})
	if won.Client.Name != "high" || len(won.Problems) > 0 {
		t.Errorf("got %+v; want high", won)
	}
	tie := config.Set{ClientConfigs: []v1.LustreClientConfig{client("a", 1), client("b", 1)}}
	if got := Accept(time.Now(), nil, tie); !strings.Contains(got.ClientError, "a and b") {
		t.Errorf("got %+v; want an error that names both", got)
	}
	if got := Accept(time.Now(), &won.Config, tie); got.Client.Name != "high" || got.ClientError != "" || len(got.Problems) != 1 {
		t.Errorf("got %+v; want the last good one, and the tie reported", got)
	}
}

func TestContextDefaultsOnlyWhereNoneIsGiven(t *testing.T) {
	enforcing := host.Facts{SELinuxContext: "system_u:object_r:container_file_t:s0"}
	fs := fileSystem("a", "/mnt/a")
	if got := MountOf(&fs, true, enforcing); !got.ReadOnly() || len(got.Options.Data()) != 1 || !strings.Contains(got.Options.Data()[0], enforcing.SELinuxContext) {
		t.Errorf("got %q; want ro and the platform's context", got.Options.List())
	}
	fs.Spec.MountOptions = []string{`context="system_u:object_r:nfs_t:s0:c1,c2"`}
	if got := MountOf(&fs, false, enforcing).Options.Data(); !slices.Equal(got, fs.Spec.MountOptions) {
		t.Errorf("got %q; want only the given context", got)
	}
}

func TestOurTunablesWinOverTheServers(t *testing.T) {
	fs := fileSystem("a", "/mnt/a")
	fs.Spec.Tunables = map[string]string{"osc.*.checksums": "fs"}
	pushed := map[string]string{"osc.*.checksums": "server", "osc.*.max_dirty_mb": "server", "at_max": "server"}
	spec := v1.ClientConfigSpec{Tunables: map[string]string{"osc.*.checksums": "client", "at_max": "client"}}
	got := fmt.Sprint(Tunables(pushed, spec, host.Facts{}, &fs), Tunables(pushed, spec, host.Facts{}, nil))
	want := "[{osc.*.max_dirty_mb server true true  0} {osc.*.checksums fs false false LustreFileSystem 0}] " +
		"[{at_max client false false LustreClientConfig 0}]"
	if got != want {
		t.Errorf("got %s; want %s", got, want)
	}
}
