package node

import (
	"context"
	"errors"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/config"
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
		err = a.withLoop(ctx, func(l *loop) error { return l.run(func() bool { return false }) })
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// Converge returns once everything works or has been tried. With no configuration given, it uses the last good one.
func (a *Agent) Converge(ctx context.Context) error {
	return a.withLoop(ctx, func(l *loop) error { return l.converge() })
}

// Preview returns the steps that Converge would take. The agent must be ObserveOnly.
func (a *Agent) Preview(ctx context.Context) (steps []Step, err error) {
	err = a.withLoop(ctx, func(l *loop) error {
		if err := l.converge(); err != nil {
			return err
		}
		steps, err = l.preview()
		return err
	})
	return steps, err
}

// Teardown undoes all that the agent owns. It forces nothing: while a mount is in use it stops, and names the holders.
func (a *Agent) Teardown(ctx context.Context) error {
	a.SetConfig(config.Set{})
	return a.withLoop(ctx, func(l *loop) error { return l.teardown() })
}

func (a *Agent) withLoop(ctx context.Context, use func(*loop) error) error {
	if err := a.takeLock(); err != nil {
		return err
	}
	defer a.releaseLock()
	ctx, cancel := context.WithCancel(ctx)
	l, err := newLoop(ctx, a)
	if err == nil {
		err = use(l)
	}
	// No job may write to the records once the lock is another agent's.
	cancel()
	l.waitForJobs()
	return err
}
