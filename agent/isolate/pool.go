package isolate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const (
	// maxRunning bounds the children that are at work. Stuck ones do not count: one dead file system must not starve the rest.
	maxRunning = 32
	// slowCall is how long a call may take before it stops counting toward maxRunning and its child is detached.
	slowCall = time.Second
	// longestIdleWait bounds the wait for a child that is at work.
	longestIdleWait = 300 * time.Millisecond
	// spareLife is how long a second idle child is kept. The first stays for good.
	spareLife = 5 * time.Second
)

// Options configure a [Pool]. The zero value runs children in the caller's own namespace.
type Options struct {
	// MountNamespace is the namespace that children join, such as /proc/1/ns/mnt.
	MountNamespace string
	// LockDir is a directory, as children see it, in which calls under way are marked for later agents.
	LockDir string
	// LocalLockDir is the same directory as this process sees it. With it, [Pool.Stuck] lists earlier agents' calls.
	LocalLockDir string
	// Detach moves a child out of the agent's control group, so that it cannot keep the pod or the unit from ending.
	Detach func(ctx context.Context, pid int) error
}

// Pool starts children as they are needed and keeps one for the next call. It is safe for concurrent use.
type Pool struct {
	options Options
	slots   chan struct{}

	mu     sync.Mutex
	idle   []*child
	calls  map[string]*activeCall
	closed bool
	// inherited are the calls that earlier agents left. They are sought once, before this pool's first call.
	inherited []inheritedCall
	sought    bool
	// freed is closed, and replaced, whenever a child becomes idle.
	freed chan struct{}
	// startCost is the shortest time in which a new child has answered.
	startCost time.Duration
}

type activeCall struct {
	child *child
	since time.Time
	stuck bool
}

// ErrNoChild means that a call had no child to run it, or lost it. That is this node's trouble, and says nothing of a server.
var ErrNoChild = errors.New("no child process ran the call")

var errClosed = errors.New("the agent is stopping")

// NewPool returns a pool with no children yet.
func NewPool(options Options) *Pool {
	return &Pool{options: options, slots: make(chan struct{}, maxRunning), calls: map[string]*activeCall{}, freed: make(chan struct{}), startCost: longestIdleWait}
}

func (p *Pool) do(ctx context.Context, m message) (reply, error) {
	if err := ctx.Err(); err != nil {
		return reply{}, fmt.Errorf("%s: %w", m.id(), err)
	}
	select {
	case p.slots <- struct{}{}:
	case <-ctx.Done():
		return reply{}, fmt.Errorf("%s: %w", m.id(), ctx.Err())
	}
	freeSlot := sync.OnceFunc(func() { <-p.slots })
	defer freeSlot()

	p.awaitIdle()
	c, err := p.begin(m.id())
	if err != nil {
		return reply{}, fmt.Errorf("%s: %w", m.id(), err)
	}
	slow := time.AfterFunc(slowCall, func() {
		freeSlot()
		p.detachWhileAtWork(m.id(), c)
	})
	defer slow.Stop()
	stop := c.kill
	if m.readOnly {
		stop = c.interrupt
	}
	spare := context.AfterFunc(ctx, stop)
	answer, err := c.exchange(m)
	if spare() && err == nil {
		p.finish(m.id(), c)
		return answer, nil
	}
	stop()
	p.abandon(m.id(), c)
	switch {
	case err == nil:
		return answer, nil
	case ctx.Err() != nil:
		return reply{}, fmt.Errorf("%s: %w", m.id(), ctx.Err())
	}
	return reply{}, fmt.Errorf("%s: %w: the child ended without an answer: %w", m.id(), ErrNoChild, err)
}

// awaitIdle gives a child that is at work as long to finish as it would take to start another. Most calls are far quicker.
// One that has taken that long already is not waited for.
func (p *Pool) awaitIdle() {
	asked := time.Now()
	for {
		p.mu.Lock()
		var wait time.Duration
		for _, call := range p.calls {
			wait = max(wait, p.startCost-max(time.Since(call.since), time.Since(asked)))
		}
		available, freed := len(p.idle) > 0, p.freed
		p.mu.Unlock()
		if available || wait <= 0 {
			return
		}
		select {
		case <-freed:
		case <-time.After(wait):
		}
	}
}

func (p *Pool) begin(id string) (*child, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, errClosed
	}
	if p.calls[id] != nil {
		return nil, ErrBusy
	}
	p.updateInherited()
	var c *child
	for c == nil && len(p.idle) > 0 {
		c, p.idle = p.idle[len(p.idle)-1], p.idle[:len(p.idle)-1]
		if c.hasExited() {
			c.kill()
			c = nil
		}
	}
	if c == nil {
		var err error
		if c, err = startChild(p.options); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrNoChild, err)
		}
	}
	p.calls[id] = &activeCall{child: c, since: time.Now()}
	return c, nil
}

func (p *Pool) finish(id string, c *child) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.calls, id)
	if p.closed {
		c.kill()
		return
	}
	if c.idleSince.IsZero() {
		p.startCost = min(p.startCost, time.Since(c.started))
	}
	c.idleSince = time.Now()
	p.idle = append(p.idle, c)
	close(p.freed)
	p.freed = make(chan struct{})
	for len(p.idle) > 1 && time.Since(p.idle[0].idleSince) > spareLife {
		p.idle[0].kill()
		p.idle = slices.Delete(p.idle, 0, 1)
	}
}

// abandon keeps the name of a stopped child's call taken until the kernel lets it go.
func (p *Pool) abandon(id string, c *child) {
	p.mu.Lock()
	p.calls[id].stuck = true
	p.mu.Unlock()
	go func() {
		select {
		case <-c.exited:
		case <-time.After(slowCall):
			// A call that was given up early has not been detached yet.
			go p.detachWhileAtWork(id, c)
			<-c.exited
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.calls, id)
	}()
}

// detachWhileAtWork does not give up on a busy host. A runtime freezes a pod's control group before it signals
// the agent, and a child that sleeps in Lustre cannot be frozen, so the pod would never end.
func (p *Pool) detachWhileAtWork(id string, c *child) {
	for pause := time.Second; !p.detach(c); pause = min(2*pause, time.Minute) {
		time.Sleep(pause)
		p.mu.Lock()
		atWork := !p.closed && p.calls[id] != nil && p.calls[id].child == c
		p.mu.Unlock()
		if !atWork {
			return
		}
	}
}

// detach reports whether nothing is left to do.
func (p *Pool) detach(c *child) bool {
	if p.options.Detach == nil || c.scoped.Load() || c.hasExited() {
		return true
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if p.options.Detach(ctx, c.process.Pid) == nil {
		c.scoped.Store(true)
	}
	return c.scoped.Load()
}

// updateInherited needs p.mu. Only the first call reads the directory, which is in memory.
func (p *Pool) updateInherited() {
	if !p.sought {
		p.sought = true
		p.inherited = openMarks(p.options.LocalLockDir)
	}
	p.inherited = dropEnded(p.inherited)
}

// Stuck lists the children that were given up and have not ended, and the calls that an earlier agent left in the kernel.
// It never waits.
func (p *Pool) Stuck() []snapshot.StuckChild {
	p.mu.Lock()
	defer p.mu.Unlock()
	stuck := []snapshot.StuckChild{}
	p.updateInherited()
	for _, call := range p.inherited {
		stuck = append(stuck, call.StuckChild)
	}
	for id, call := range p.calls {
		if call.stuck {
			stuck = append(stuck, snapshot.StuckChild{Call: id, PID: call.child.process.Pid, Since: call.since})
		}
	}
	slices.SortFunc(stuck, func(a, b snapshot.StuckChild) int { return strings.Compare(a.Call, b.Call) })
	return stuck
}

// Close kills every child. It does not wait for those that the kernel holds.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	for _, c := range p.idle {
		c.kill()
	}
	p.idle = nil
	for _, call := range p.inherited {
		_ = call.mark.Close()
	}
	p.inherited = nil
	var detaching sync.WaitGroup
	for _, call := range p.calls {
		call.child.kill()
		detaching.Go(func() { p.detach(call.child) })
	}
	p.mu.Unlock()
	detaching.Wait()
}
