package node

import "github.com/lustre-agent/lustre-agent/agent/internal/execute"

type (
	// Host is the machine that the agent works on: the real one, or the simulated one.
	Host = execute.Host
	// Modules loads and unloads the kernel modules.
	Modules = execute.Modules
	// Network configures and questions LNet.
	Network = execute.Network
	// Mounts reads and changes the mount table and the directories beneath.
	Mounts = execute.Mounts
	// Clients reads, probes and tunes the mounted file systems.
	Clients = execute.Clients
	// Step is one change to the node.
	Step = execute.Step
)
