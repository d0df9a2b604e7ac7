// Package execute does what the node's state machines ask for. It is the only code that changes the host,
// and the only code that runs beside the loop. It has the host, the ledger and the action's values, and nothing of the loop's.
//
// An agent that only observes, and a dry run, are the same executor on another host: see [ObserveOnly] and [Rehearsal].
package execute

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/internal/ledger"
)

// Step is one change to the node.
type Step struct {
	// Stage is modules, lnet, or a file system's name.
	Stage   string  `json:"stage"`
	Action  string  `json:"action"`
	Seconds float64 `json:"seconds"`
	Error   string  `json:"error,omitempty"`
}

// Executor carries out actions. It is safe for concurrent use.
type Executor struct {
	Host   Host
	Ledger *ledger.Ledger
	Log    *slog.Logger
	// OnStep is told of each change, perhaps from several goroutines at once.
	OnStep func(Step)
}

// Do carries out an action. It returns soon after ctx ends.
func (e Executor) Do(ctx context.Context, a action.Action) action.Result {
	stack, mounts, probes := stackExecutor{e}, mountExecutor{e}, probeExecutor{e}
	switch a := a.(type) {
	case action.LoadNetwork:
		return stack.loadNetwork(ctx, a)
	case action.LoadClient:
		return stack.loadClient(ctx, a)
	case action.ConfigureLNet:
		return lnetExecutor{e}.configure(ctx, a)
	case action.ListSuperblocks:
		superblocks, err := e.Host.Clients.Instances(ctx)
		return action.LNetSeen{Superblocks: superblocks, ListErr: err}
	case action.TakeDown:
		stack.giveUp(ctx, a.GiveUp)
		return action.TakenDown{Err: stack.takeDown(ctx)}

	case action.Locate:
		place, err := e.Host.Mounts.Locate(ctx, a.Root)
		return action.Located{Place: place, Err: err}
	case action.Guard:
		return action.Done{Err: mounts.guard(ctx, a)}
	case action.Release:
		return action.Done{Err: mounts.release(ctx, a)}
	case action.Resolve:
		return mounts.resolve(ctx, a)
	case action.Mount:
		return mounts.mount(ctx, a)
	case action.FindUsers:
		return mounts.findUsers(ctx, a)
	case action.Unmount:
		return action.Unmounted{Err: mounts.unmount(ctx, a)}
	case action.Tune:
		return mounts.tune(ctx, a)

	case action.ReadImports:
		return probes.readImports(ctx, a)
	case action.LookUp:
		return probes.lookUp(ctx, a)
	case action.Ping:
		return probes.ping(ctx, a)
	case action.ReadSockets:
		return probes.readSockets(a)
	case action.AskSpace:
		return probes.askSpace(ctx, a)
	case action.Prompt:
		return action.Done{Err: probes.prompt(ctx, a)}
	case action.PingTargets:
		return probes.pingTargets(ctx, a)
	case action.Resend:
		return probes.resend(ctx, a)
	case action.PassNotices:
		return action.Done{Err: probes.passNotices(ctx, a)}
	case action.ScanTasks:
		scan, err := e.Host.Clients.ScanTasks(ctx)
		return action.TasksScanned{Scan: scan, Err: err}

	case action.PingNFS:
		return nfsExecutor{e}.ping(ctx, a)
	case action.ProbeNFS:
		return nfsExecutor{e}.probe(ctx, a)
	case action.ReadNFS:
		return nfsExecutor{e}.read(a)

	case action.AskRuntime:
		relabels, err := a.Ask(ctx)
		return action.RuntimeAnswer{Relabels: relabels, Err: err}
	case action.StartShutdownUnit:
		return action.Done{Err: e.startShutdownUnit(ctx)}
	case action.SaveRecords:
		return action.Done{Err: e.Ledger.Save()}
	}
	panic(fmt.Sprintf("execute: %T is not an action that the executor knows", a))
}

func (e Executor) startShutdownUnit(ctx context.Context) error {
	err := e.Host.BoundShutdown(ctx, true)
	if err != nil && !refused(err) {
		e.Log.Warn("a reboot may wait for a dead server", "cause", err)
	}
	return err
}

// step makes a change and reports it.
func (e Executor) step(stage, description string, change func() error) error {
	begun := time.Now()
	err := change()
	e.report(stage, description, begun, err)
	return err
}

func (e Executor) report(stage, description string, begun time.Time, err error) {
	if refused(err) {
		return
	}
	took := time.Since(begun)
	step := Step{Stage: stage, Action: description, Seconds: took.Seconds()}
	if err != nil {
		step.Error = err.Error()
		e.Log.Warn(description, "stage", stage, "took", took.Round(time.Millisecond), "error", err)
	} else {
		e.Log.Info(description, "stage", stage, "took", took.Round(time.Millisecond))
	}
	e.OnStep(step)
}

// refused reports whether a change was not even tried, because the agent only observes.
func refused(err error) bool { return errors.Is(err, action.ErrObserveOnly) }
