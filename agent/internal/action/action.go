// Package action lists all that the node's state machines can ask for, and what comes back. All are plain values.
package action

import (
	"context"
	"errors"
	"time"
)

// An Action is work that may take time. The executor does it beside the loop.
type Action interface {
	// Limit is how long it may take before it is given up.
	Limit() time.Duration
}

// A Result is what became of an action. Each action's comment names the type of its own.
type Result interface{ isResult() }

// ErrObserveOnly is the error of each change that an agent which only observes is asked to make.
var ErrObserveOnly = errors.New("the agent only observes")

// shortLimit bounds a call that should not wait for a server at all.
const shortLimit = 30 * time.Second

// Done is the result of an action that has nothing more to tell.
type Done struct{ Err error }

// SaveRecords writes what the ledger has only in memory. Its result is [Done].
type SaveRecords struct{}

// StartShutdownUnit keeps a dead server from holding up a reboot. Its result is [Done].
type StartShutdownUnit struct{}

// AskRuntime asks the container runtime whether it relabels volumes. Its result is [RuntimeAnswer].
type AskRuntime struct {
	Ask func(context.Context) (relabels bool, err error)
}

// RuntimeAnswer is the result of [AskRuntime].
type RuntimeAnswer struct {
	Relabels bool
	Err      error
}

func (SaveRecords) Limit() time.Duration       { return shortLimit }
func (StartShutdownUnit) Limit() time.Duration { return shortLimit }
func (AskRuntime) Limit() time.Duration        { return shortLimit }

func (Done) isResult()          {}
func (RuntimeAnswer) isResult() {}
