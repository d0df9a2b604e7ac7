package main

import (
	"path/filepath"

	"github.com/lustre-agent/lustre-agent/agent/csi"
	"github.com/lustre-agent/lustre-agent/agent/host"
	"github.com/lustre-agent/lustre-agent/agent/node"
	"github.com/lustre-agent/lustre-agent/internal/cri"
)

// newVolumePlugin tells the agent that it serves volumes, and which pods already have one.
func newVolumePlugin(agent *node.Agent, m *machine, kubeletDir string) *csi.Plugin {
	runtime := cri.Runtime{HostRoot: m.root}
	agent.ServeVolumes(runtime.Relabels)
	return csi.New(csi.Options{
		NodeName: m.options.Name, Version: agentVersion(), Pool: m.pool, Log: m.options.Log,
		HostRoot: m.root, KubeletDir: kubeletDir, StateDir: filepath.Join(host.RunDir, "volumes"), MountType: "lustre",
		Snapshot: agent.Snapshot, Resource: agent.Resource, SetUses: agent.SetUses,
		RuntimeRelabels: runtime.Relabels,
	})
}
