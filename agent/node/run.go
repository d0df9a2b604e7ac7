package node

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/config"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

// Run keeps the node at its configuration until ctx ends. Ending undoes nothing.
// While another agent runs on the node, it waits for its turn.
func (a *Agent) Run(ctx context.Context) error {
	for logged := false; ; logged = true {
		err := a.withLoop(ctx, func(l *loop) error { return l.run(func() bool { return false }) })
		if !errors.Is(err, state.ErrLocked) {
			if ctx.Err() != nil {
				return nil
			}
			return err
		}
		if !logged {
			a.options.Log.Warn("another agent runs on this node; waiting for it to end")
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(500 * time.Millisecond):
		}
	}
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
	if !a.options.ObserveOnly {
		lock, err := a.options.Dirs.Lock()
		if err != nil {
			return err
		}
		defer func(lock io.Closer) { _ = lock.Close() }(lock)
	}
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
