package execute

import (
	"context"
	"log/slog"
	"syscall"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/internal/ledger"
	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

// routeRefuser is an LNet that gives one error for every new route.
type routeRefuser struct {
	Network
	errno syscall.Errno
}

func (r routeRefuser) AddRoute(context.Context, lnet.Route) error { return r.errno }

func TestRouteThatLNetHasUnderAnotherNIDIsNoFaultAndNotOurs(t *testing.T) {
	var steps []Step
	e := lnetExecutor{Executor{
		Host:   Host{Network: routeRefuser{errno: syscall.EEXIST}},
		Ledger: ledger.Open(state.Dirs{Lasting: t.TempDir(), Run: t.TempDir()}, "boot", true),
		Log:    slog.New(slog.DiscardHandler),
		OnStep: func(step Step) { steps = append(steps, step) },
	}}
	err := e.addRoute(t.Context(), lnet.Route{})
	if owned := e.Ledger.Boot.Get().LNet.Routes; err != nil || len(owned)+len(steps) > 0 {
		t.Errorf("got %v, the routes %v and the steps %v; want none", err, owned, steps)
	}
	e.Host.Network = routeRefuser{errno: syscall.EHOSTUNREACH}
	if err := e.addRoute(t.Context(), lnet.Route{}); err == nil || len(steps) != 1 {
		t.Errorf("another error gave %v and the steps %v; want it reported", err, steps)
	}
}
