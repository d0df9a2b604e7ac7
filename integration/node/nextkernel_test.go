package node

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/config"
	"github.com/lustre-agent/lustre-agent/agent/modules"
	"github.com/lustre-agent/lustre-agent/agent/node"
	"github.com/lustre-agent/lustre-agent/agent/sim"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/agent/state"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/rig"
	"github.com/lustre-agent/lustre-agent/integration/standin/synth"
)

// The real module stage looks at a directory that is laid out like a host. The rest of the node is simulated.
func TestANewerKernelWithoutModulesIsAnEvent(t *testing.T) {
	const running, next = "6.1.9-1.test", "6.1.10-1.test"
	root := t.TempDir()
	synth.InstallKernel(t, root, running)
	synth.InstallKernel(t, root, next)
	synth.WriteFile(t, filepath.Join(root, "proc/sys/kernel/osrelease"), running+"\n")
	dirs := state.Dirs{Lasting: t.TempDir(), Run: t.TempDir()}
	host := sim.InMemory().Host()
	host.Modules = modules.New(modules.Options{HostRoot: root, StateDir: dirs.Lasting})
	set, err := config.Parse("config.yaml", []byte(rig.FileSystemYAML("scratch", rig.SimulatedServer+"@tcp:/testfs")))
	lab.Check(t, err)

	agent := node.New(node.Options{Host: host, Dirs: dirs})
	agent.SetConfig(set)
	lab.Check(t, agent.Converge(lab.Context(t)))

	events := agent.Snapshot().Events
	warned := slices.ContainsFunc(events, func(event snapshot.Event) bool {
		return event.Reason == snapshot.NextKernelUnusable && event.Warning && strings.Contains(event.Message, next)
	})
	if !warned {
		t.Errorf("events: %+v; want a warning NextKernelUnusable that names %s", events, next)
	}
}
