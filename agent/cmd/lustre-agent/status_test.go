package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/node"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// reportingAgent stands for an agent that holds the lock, and wrote a snapshot so long ago. It returns the node's directory.
func reportingAgent(t *testing.T, state *snapshot.Node, age time.Duration) string {
	t.Helper()
	dir := t.TempDir()
	m := &machine{options: node.Options{Log: slog.New(slog.DiscardHandler)}}
	must(t, m.openSimulated(dir))
	t.Cleanup(m.close)
	lock, err := m.options.Dirs.Lock()
	must(t, err)
	t.Cleanup(func() { must(t, lock.Close()) })
	must(t, m.options.Dirs.WriteStatus(state))

	path := filepath.Join(m.options.Dirs.Run, "status.json")
	data, err := os.ReadFile(path)
	must(t, err)
	var fields map[string]any
	must(t, json.Unmarshal(data, &fields))
	written, _ := fields["monotonicSeconds"].(float64)
	fields["monotonicSeconds"] = written - age.Seconds()
	data, err = json.Marshal(fields)
	must(t, err)
	must(t, os.WriteFile(path, data, 0o600))
	return dir
}

func readyNode(at time.Time) *snapshot.Node {
	works := snapshot.Verdict{Ready: true, Reason: snapshot.Mounted, Message: "as the agent saw it"}
	state := &snapshot.Node{Time: at, Settled: true, Ready: true, Mounts: works}
	state.Modules.Verdict, state.LNet.Verdict = works, works
	state.FileSystems = []snapshot.FileSystem{{Name: "scratch", Verdict: works}}
	return state
}

func runStatus(dir string, args ...string) (string, error) {
	var out bytes.Buffer
	cmd := newStatusCommand()
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetOut(&out)
	cmd.SetArgs(append(args, "--simulate-dir", dir))
	err := cmd.Execute()
	return out.String(), err
}

func TestStatusGoesByTheSnapshotsTrueAge(t *testing.T) {
	const day = 24 * time.Hour
	for _, tt := range []struct {
		name           string
		age, clockStep time.Duration
		stale          bool
	}{
		{name: "fresh"},
		{name: "fresh, and the clock was set forward", clockStep: day},
		{name: "stopped", age: 25 * time.Second, stale: true},
		{name: "stopped, and the clock was set back", age: 25 * time.Second, clockStep: -day, stale: true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			dir := reportingAgent(t, readyNode(time.Now().Add(-tt.age-tt.clockStep)), tt.age)
			text, err := runStatus(dir)
			ending := "\nready\n"
			if tt.stale {
				ending = " old\n"
			}
			if errors.Is(err, errReported) != tt.stale || !strings.HasSuffix(text, ending) || !strings.Contains(text, "as the agent saw it") {
				t.Errorf("got %v and:\n%s\nwant the agent's snapshot, ending in %q", err, text, ending)
			}
			text, _ = runStatus(dir, "-o", "json")
			var got snapshot.Node
			must(t, json.Unmarshal([]byte(text), &got))
			if got.Ready == tt.stale || got.StaleSeconds < tt.age.Seconds() || got.StaleSeconds > tt.age.Seconds()+3600 {
				t.Errorf("the JSON has ready %t and an age of %v s; want %t and %v", got.Ready, got.StaleSeconds, !tt.stale, tt.age)
			}
		})
	}
}

func TestStatusNamesTheSlowestTarget(t *testing.T) {
	state := readyNode(time.Now())
	state.FileSystems[0].Requests = &snapshot.Requests{Timed: true, SlowestTarget: "testfs-OST0001", SlowestSeconds: 0.0423}
	text, err := runStatus(reportingAgent(t, state, 0))
	if want := "; slowest: testfs-OST0001, 42.3ms a request\n"; err != nil || !strings.Contains(text, want) {
		t.Errorf("got %v and:\n%s\nwant %q", err, text, want)
	}
}
