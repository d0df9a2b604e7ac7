package node

import (
	"context"
	"errors"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/state"
)

// WaitForLock returns once no other agent runs on the node, and keeps the node for Run.
// Call it before anything that only one agent may do, such as serving the kubelet.
func (a *Agent) WaitForLock(ctx context.Context) error {
	for logged := false; ; logged = true {
		if err := a.takeLock(); !errors.Is(err, state.ErrLocked) {
			return err
		}
		if !logged {
			a.options.Log.Warn("another agent runs on this node; waiting for it to end")
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(500 * time.Millisecond):
		}
	}
}

func (a *Agent) takeLock() (err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.lock == nil && !a.options.ObserveOnly {
		a.lock, err = a.options.Dirs.Lock()
	}
	return err
}

func (a *Agent) releaseLock() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.lock != nil {
		_ = a.lock.Close()
		a.lock = nil
	}
}

// Run keeps the node at its configuration until ctx ends. Ending undoes nothing.
// While another agent runs on the node, it waits for that to end.
func (a *Agent) Run(ctx context.Context) error {
	err := a.WaitForLock(ctx)
	if err == nil {
		err = a.withLoop(ctx, keep, func(l *loop) error { return l.run(func() bool { return false }) })
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// Converge returns once everything works or has been tried. With no configuration given, it uses the last good one.
func (a *Agent) Converge(ctx context.Context) error {
	return a.withLoop(ctx, converge, func(l *loop) error { return l.run(l.hasConverged) })
}

// purpose is what a loop is run for. The decisions are the same for all.
type purpose uint8

const (
	// keep goes on until it is stopped.
	keep purpose = iota
	// converge ends when everything has been tried once.
	converge
	// rehearse converges on a host that only pretends to change.
	rehearse
	// tearDown converges to an empty configuration, and then takes the modules and LNet down.
	tearDown
)

func (a *Agent) withLoop(ctx context.Context, p purpose, use func(*loop) error) error {
	if err := a.takeLock(); err != nil {
		return err
	}
	defer a.releaseLock()
	ctx, cancel := context.WithCancel(ctx)
	l := newLoop(ctx, a, p)
	err := a.options.Host.Watch(ctx, a.inbox.watcher())
	if err == nil {
		err = use(l)
	}
	// No action may write to the records once the lock is another agent's.
	cancel()
	l.calls.wait()
	return err
}
