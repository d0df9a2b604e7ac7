// Package node is the agent's loop. In each turn it takes in what has happened, lets the state machines decide,
// hands their actions to the executor, and publishes a snapshot. docs/contributing/architecture.md has the whole picture.
//
// One goroutine owns all state. The machines, under agent/internal, are pure. The executor runs beside the loop,
// and shares only values with it: an action goes out, and a result comes back.
package node

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/config"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

// Options configure an [Agent].
type Options struct {
	Name    string
	Version string
	Host    Host
	Dirs    state.Dirs
	// ObserveOnly changes nothing on the node, not even the agent's own files.
	ObserveOnly bool
	// IgnoreForeignNFS leaves the NFS mounts that others made unwatched.
	IgnoreForeignNFS bool
	Log              *slog.Logger
	// OnStep is told of each change that the agent makes, perhaps from several goroutines at once.
	OnStep func(Step)
}

// Use is a pod that has, or waits for, a volume of a file system.
type Use struct {
	FileSystem string
	ReadOnly   bool
	Pod        string
	PodUID     string
	// Waiting means that the pod has no volume yet. It makes a mount wanted, but holds none.
	Waiting bool
	// Instance is the superblock that the volume came from, as the snapshot named it. It is empty if that is not known.
	Instance string
}

// Agent takes a node to its configuration and keeps it there. Its methods are safe for concurrent use.
type Agent struct {
	options Options
	inbox   *inbox

	published atomic.Pointer[publication]
	turned    atomic.Pointer[time.Time]

	mu          sync.Mutex
	subscribers []chan struct{}
	// lock is held from WaitForLock until Run ends.
	lock io.Closer
}

type publication struct {
	node      *snapshot.Node
	resources []v1.LustreFileSystem
}

// New returns an agent that has not touched the node yet.
func New(options Options) *Agent {
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	return &Agent{options: options, inbox: newInbox()}
}

// SetConfig gives the agent the latest configuration.
func (a *Agent) SetConfig(set config.Set) { a.inbox.put(func(m *mail) { m.config = &set }) }

// SetUses gives the agent the full list of pods that use its file systems.
func (a *Agent) SetUses(uses []Use) {
	uses = slices.Clone(uses)
	add := func(m *mail) { m.uses = &uses }
	if slices.ContainsFunc(uses, func(use Use) bool { return use.Waiting }) {
		// A mount may have to be made for it.
		a.inbox.put(add)
		return
	}
	a.inbox.gather(add)
}

// SetCrowds tells the agent, by file system, how many nodes wait as it may. It keeps the map, which must not be nil.
func (a *Agent) SetCrowds(crowds map[string]plan.Crowd) {
	a.inbox.put(func(m *mail) { m.crowds = crowds })
}

// ServeVolumes tells the agent that pods get binds of its mounts, and how to learn whether the container runtime
// would relabel their files. From then on, a mount that would be relabelled is not ready.
func (a *Agent) ServeVolumes(runtimeRelabels func(context.Context) (bool, error)) {
	a.inbox.put(func(m *mail) { m.askRuntime = runtimeRelabels })
}

// Snapshot returns the node's state, or nil before the agent has looked.
func (a *Agent) Snapshot() *snapshot.Node {
	if p := a.published.Load(); p != nil {
		return p.node
	}
	return nil
}

// Resource returns the last good version of a file system that this node serves, a deleted one too while it is in use.
func (a *Agent) Resource(name string) (v1.LustreFileSystem, bool) {
	if p := a.published.Load(); p != nil {
		for _, fs := range p.resources {
			if fs.Name == name {
				return *fs.DeepCopy(), true
			}
		}
	}
	return v1.LustreFileSystem{}, false
}

// Subscribe returns a channel of the caller's own that is signalled when a snapshot has news,
// and every few seconds for the counts.
func (a *Agent) Subscribe() <-chan struct{} {
	c := make(chan struct{}, 1)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.subscribers = append(a.subscribers, c)
	return c
}

func (a *Agent) notify() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, c := range a.subscribers {
		signal(c)
	}
}

// Alive reports whether the loop turns. No fault of Lustre's stops it.
func (a *Agent) Alive() bool {
	last := a.turned.Load()
	return last == nil || time.Since(*last) < 30*time.Second
}
