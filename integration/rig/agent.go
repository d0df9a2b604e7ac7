package rig

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/lab"
)

// Agent is a [Node] in the hands of one test, which fails at any error.
type Agent struct {
	t    testing.TB
	Node Node
}

// Drive binds a node to a test. If the test fails, what the agent logged meanwhile is shown.
func Drive(t testing.TB, node Node) Agent {
	earlier := len(node.Log())
	t.Cleanup(func() {
		if log := node.Log()[earlier:]; t.Failed() && log != "" {
			t.Logf("the agent's log ends:\n%s", log[max(0, len(log)-4000):])
		}
	})
	return Agent{t, node}
}

// Configure replaces the configuration with these YAML documents.
func (a Agent) Configure(documents ...string) {
	a.t.Helper()
	lab.Check(a.t, a.Node.WriteConfig(lab.Context(a.t), strings.Join(documents, "")))
}

// Run runs a command that must end with this exit code, and returns its standard output and then its standard error.
func (a Agent) Run(exitCode int, args ...string) string {
	a.t.Helper()
	result, err := a.Node.Command(lab.Context(a.t), args...)
	lab.Check(a.t, err)
	if result.ExitCode != exitCode {
		a.t.Fatalf("lustre-agent %s: exit code %d; want %d\n%s%s", strings.Join(args, " "), result.ExitCode, exitCode, result.Stdout, result.Stderr)
	}
	return result.Stdout + result.Stderr
}

// Apply is [Agent.Run] of `apply` with the node's configuration.
func (a Agent) Apply(exitCode int, flags ...string) string {
	a.t.Helper()
	return a.Run(exitCode, append([]string{"apply", "--config", a.Node.ConfigPath()}, flags...)...)
}

// Start starts the agent with the node's configuration.
func (a Agent) Start(flags ...string) {
	a.t.Helper()
	lab.Check(a.t, a.Node.Start(lab.Context(a.t), append([]string{"--config", a.Node.ConfigPath()}, flags...)...))
}

// Stop signals the agent and waits until it has exited.
func (a Agent) Stop(signal syscall.Signal) {
	a.t.Helper()
	start := time.Now()
	lab.Check(a.t, a.Node.Stop(lab.Context(a.t), signal))
	a.t.Logf("%v after %v", signal, time.Since(start).Round(10*time.Millisecond))
}

// Await is [Await], for at most [lab.Patience].
func (a Agent) Await(conditions ...Condition) *snapshot.Node {
	a.t.Helper()
	start := time.Now()
	state, err := Await(lab.Context(a.t), a.Node, conditions...)
	lab.Check(a.t, err)
	if len(conditions) > 0 {
		a.t.Logf("%s after %v", conditions[0].Text, time.Since(start).Round(100*time.Millisecond))
	}
	return state
}

// Keeps checks that the conditions hold now, and go on holding for a while.
func (a Agent) Keeps(while time.Duration, conditions ...Condition) {
	a.t.Helper()
	for end := time.Now().Add(while); ; time.Sleep(min(while/4, time.Second)) {
		state, err := Status(lab.Context(a.t), a.Node)
		lab.Check(a.t, err)
		lab.Check(a.t, check(state, conditions))
		if time.Now().After(end) {
			return
		}
	}
}

// Page reads a page that must have this HTTP status.
func (a Agent) Page(status int, path string) string {
	a.t.Helper()
	got, body, err := Get(lab.Context(a.t), a.Node, path)
	lab.Check(a.t, err)
	if got != status {
		a.t.Fatalf("%s answered %d; want %d\n%s", path, got, status, body)
	}
	return string(body)
}

// CutOff drops the node's traffic with a server, until heal is called or the test ends.
func (a Agent) CutOff(server string) (heal func()) {
	a.t.Helper()
	end, err := a.Node.CutOff(server)
	lab.Check(a.t, err)
	heal = func() { lab.Check(a.t, end()) }
	a.t.Cleanup(heal)
	return heal
}

// WantText fails the test unless text holds each of the parts.
func WantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}
