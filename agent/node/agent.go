// Package node is the agent's loop: observe, plan, act, report.
//
// One goroutine owns all state and never waits on the kernel. Whatever may take time is a job: it runs beside the loop
// on values that it was given, and hands back a function that the loop applies. Every event only wakes the loop,
// which then looks at everything again.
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
	Log         *slog.Logger
	// OnStep is told of each change that the agent makes, perhaps from several goroutines at once.
	OnStep func(Step)
}

// Step is one change to the node.
type Step struct {
	// Stage is modules, lnet, or a file system's name.
	Stage   string  `json:"stage"`
	Action  string  `json:"action"`
	Seconds float64 `json:"seconds"`
	Error   string  `json:"error,omitempty"`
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
	wake    chan struct{}

	published atomic.Pointer[publication]
	stepped   atomic.Pointer[time.Time]

	mu          sync.Mutex
	news        news
	subscribers []chan struct{}
	// lock is held from WaitForLock until Run ends.
	lock io.Closer
}

// news is what has happened since the loop last looked.
type news struct {
	config        *config.Set
	uses          *[]Use
	crowds        map[string]plan.Crowd
	mounts, links bool
	settings      map[string]string
	results       []func()

	runtimeRelabels func(context.Context) (bool, error)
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
	return &Agent{options: options, wake: make(chan struct{}, 1)}
}

func (a *Agent) tell(change func(*news)) {
	a.mu.Lock()
	change(&a.news)
	a.mu.Unlock()
	signal(a.wake)
}

func (a *Agent) takeNews() (n news) {
	a.mu.Lock()
	defer a.mu.Unlock()
	n, a.news = a.news, news{}
	return n
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// SetConfig gives the agent the latest configuration.
func (a *Agent) SetConfig(set config.Set) { a.tell(func(n *news) { n.config = &set }) }

// SetUses gives the agent the full list of pods that use its file systems.
func (a *Agent) SetUses(uses []Use) {
	uses = slices.Clone(uses)
	a.tell(func(n *news) { n.uses = &uses })
}

// SetCrowds tells the agent, by file system, how many nodes wait as it may. It keeps the map, which must not be nil.
func (a *Agent) SetCrowds(crowds map[string]plan.Crowd) { a.tell(func(n *news) { n.crowds = crowds }) }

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
	last := a.stepped.Load()
	return last == nil || time.Since(*last) < 30*time.Second
}
