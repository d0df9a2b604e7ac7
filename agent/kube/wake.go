package kube

import (
	"context"
	"time"
)

// signal wakes a loop, which then reads everything afresh. Signals that arrive while it works count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func raise(signals ...signal) {
	for _, s := range signals {
		select {
		case s <- struct{}{}:
		default:
		}
	}
}

// repeat calls step at once, at each signal, and at the time that step last returned.
func repeat(ctx context.Context, wake signal, step func() time.Time) {
	for running := true; running; {
		running = sleep(ctx, wake, step())
	}
}

// sleep waits for wake, or until the time unless that is zero. It returns false once ctx has ended.
func sleep(ctx context.Context, wake <-chan struct{}, until time.Time) bool {
	var alarm <-chan time.Time
	if !until.IsZero() {
		alarm = time.After(time.Until(until))
	}
	select {
	case <-ctx.Done():
	case <-wake:
	case <-alarm:
	}
	return ctx.Err() == nil
}
