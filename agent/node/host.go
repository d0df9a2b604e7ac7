package node

import (
	"context"

	"github.com/lustre-agent/lustre-agent/agent/host"
	"github.com/lustre-agent/lustre-agent/agent/internal/execute"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// Host is the machine that the agent works on: the real one, or the simulated one.
// A method that takes a context returns when that ends. One that takes none never waits on Lustre.
type Host struct {
	Facts     host.Facts
	Simulated bool
	Modules   Modules
	Network   Network
	Mounts    Mounts
	Clients   Clients
	// NFS may be nil on a host that has no NFS mount and is to get none.
	NFS   NFS
	Watch func(context.Context, host.Watcher) error
	// BoundShutdown starts or stops the unit that keeps a dead server from holding up a reboot.
	BoundShutdown func(ctx context.Context, on bool) error
	Stuck         func() []snapshot.StuckChild
}

// Modules loads and unloads the kernel modules.
type Modules interface{ execute.Modules }

// Network configures and questions LNet.
type Network interface{ execute.Network }

// Mounts reads and changes the mount table and the directories beneath.
type Mounts interface{ execute.Mounts }

// Clients reads, probes and tunes the mounted file systems.
type Clients interface{ execute.Clients }

// NFS questions NFS servers and mounts.
type NFS interface{ execute.NFS }

// Step is one change to the node. Its stage is modules, lnet, or a file system's name.
type Step execute.Step

// hostFor returns the host as a loop of some purpose may use it.
func (o Options) hostFor(p purpose) execute.Host {
	h := execute.Host{
		Facts:         o.Host.Facts,
		Simulated:     o.Host.Simulated,
		Modules:       o.Host.Modules,
		Network:       o.Host.Network,
		Mounts:        o.Host.Mounts,
		Clients:       o.Host.Clients,
		NFS:           o.Host.NFS,
		Rules:         execute.RulesOf(o.Host.Network),
		Resender:      execute.ResenderOf(o.Host.Clients),
		Targets:       execute.TargetsOf(o.Host.Clients),
		Peers:         execute.PeersOf(o.Host.Network),
		BoundShutdown: o.Host.BoundShutdown,
	}
	switch {
	case p == rehearse:
		return execute.Rehearsal(h)
	case o.ObserveOnly:
		return execute.ObserveOnly(h)
	}
	return h
}

func (o Options) reportStep(step execute.Step) {
	if o.OnStep != nil {
		o.OnStep(Step(step))
	}
}
