package node

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/modules"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

const (
	loadTimeout = 5 * time.Minute
	// calmPeriod is how often a stage that works is looked at again, and troubledPeriod one that does not.
	calmPeriod     = 15 * time.Second
	troubledPeriod = 2 * time.Second
)

// stack is the module stage.
type stack struct {
	job    job
	wanted modules.Wanted
	// result has no reason until the first look.
	result modules.Result
	// networkUp says that LNet's modules are in, so LNet can be configured while the rest load.
	networkUp bool
	// startFault says why LNet would not start from the module's parameters.
	startFault snapshot.Verdict
}

func (l *loop) tendStack() {
	s := &l.stack
	if l.accepted.ClientError != "" {
		s.result.Verdict = health.Fault(snapshot.InvalidConfig, l.accepted.ClientError, "correct the LustreClientConfig")
		return
	}
	wanted := plan.Modules(l.accepted.Config, l.host.Facts)
	if !reflect.DeepEqual(wanted, s.wanted) {
		s.wanted, s.job.next = wanted, time.Time{}
	}
	if l.drain.active || !l.mayStart(&s.job) {
		return
	}
	s.job.next = l.after(calmPeriod)
	firstTime, declared := !s.networkUp, len(l.accepted.Client.Spec.LNet.Networks) > 0
	l.start(&s.job, loadTimeout, func(ctx context.Context) func() {
		result, startFault := l.ensureLayer(ctx, wanted, modules.Network), snapshot.Verdict{}
		networkUp := result.Ready
		if networkUp && (firstTime || len(result.Loaded) > 0) {
			startFault = l.startLNet(ctx, declared)
			networkUp = startFault.Reason == ""
		}
		if networkUp {
			missing := result.MissingDrivers
			l.post(func() {
				l.network.stale = l.network.stale || !s.networkUp || !slices.Equal(missing, s.result.MissingDrivers)
				s.networkUp, s.result.MissingDrivers = true, missing
			})
			result = l.ensureLayer(ctx, wanted, modules.Client)
		} else if result.Ready {
			result.Verdict = health.Fault(snapshot.WaitingForModules, "the client modules wait for LNet to start", startFault.Next)
		}
		restarted := result.Restart && l.takeDown(ctx) == nil
		return func() { l.applyStack(result, startFault, networkUp && !restarted, restarted) }
	})
}

func (l *loop) applyStack(result modules.Result, startFault snapshot.Verdict, networkUp, restarted bool) {
	s := &l.stack
	l.moduleEvents(s.result.Modules, result.Modules)
	if networkUp != s.networkUp {
		l.network.forget()
	}
	s.result, s.startFault, s.networkUp = result, startFault, networkUp
	switch {
	case restarted:
		s.job.next = time.Time{}
	case !result.Ready && !s.job.next.IsZero():
		s.job.next = l.after(troubledPeriod)
	}
}

func (l *loop) ensureLayer(ctx context.Context, wanted modules.Wanted, layer modules.Layer) modules.Result {
	if l.readOnly || l.tearingDown {
		// A plan tells why modules that are not loaded would not load either.
		planned := l.host.Modules.Plan(ctx, wanted, layer)
		if len(planned.Loaded) > 0 && planned.Ready {
			wanted.CheckOnly = true
			return l.host.Modules.Ensure(ctx, wanted, layer, nil)
		}
		planned.Restart = false
		return planned
	}
	begun := time.Now()
	result := l.host.Modules.Ensure(ctx, wanted, layer, func(names []string) error {
		l.store.Boot.Update(func(boot *state.Boot) {
			boot.Modules = slices.Compact(slices.Sorted(slices.Values(append(boot.Modules, names...))))
		})
		return nil
	})
	if len(result.Loaded) > 0 {
		l.noteStep("modules", "load "+strings.Join(result.Loaded, " "), time.Since(begun), nil)
	}
	return result
}

// startLNet comes before ptlrpc is loaded, which would start LNet on the first interface that it finds.
func (l *loop) startLNet(ctx context.Context, declared bool) snapshot.Verdict {
	if l.readOnly || l.tearingDown {
		return snapshot.Verdict{}
	}
	found, err := l.host.Network.Observe(ctx, nil)
	networks, _ := l.host.Modules.Parameter("lnet", "networks")
	ip2nets, _ := l.host.Modules.Parameter("lnet", "ip2nets")
	fromParameters := !declared && networks+ip2nets != ""
	if err == nil && !found.Started {
		l.store.Boot.Update(func(boot *state.Boot) { boot.LNet = state.LNet{Held: true, SourceRoutes: boot.LNet.SourceRoutes} })
		err = l.step("lnet", "start LNet", func() error { return l.host.Network.Start(ctx, fromParameters) })
	}
	switch {
	case err == nil:
		return snapshot.Verdict{}
	case !fromParameters:
		return lnetFailed(fmt.Errorf("start LNet: %w", err))
	}
	if busy := l.portInUse(); busy.Reason != "" {
		return busy
	}
	return health.Fault(snapshot.InterfaceMissing, fmt.Sprintf("LNet does not start with the module parameter %q: %v", networks+ip2nets, err),
		"bring up every interface that the parameter names, or declare spec.lnet.networks instead")
}

// takeDown removes the modules and the LNet settings that the agent owns. The node must have no Lustre mount of the agent's.
func (l *loop) takeDown(ctx context.Context) error {
	if err := l.unload(ctx, modules.Client); err != nil {
		return err
	}
	found, err := l.host.Network.Observe(ctx, nil)
	if err != nil {
		return err
	}
	in := plan.LNetInput{State: found, Owned: l.store.Boot.Get().LNet}
	_, err = l.changeLNet(ctx, in, plan.LNet(in), nil)
	if in.Owned.Held && found.Started {
		err = errors.Join(err, l.step("lnet", "stop LNet", func() error { return l.host.Network.Stop(ctx) }))
	}
	if err != nil {
		return err
	}
	l.store.Boot.Update(func(boot *state.Boot) { boot.LNet = state.LNet{} })
	return l.unload(ctx, modules.Network)
}

func (l *loop) unload(ctx context.Context, layer modules.Layer) error {
	begun := time.Now()
	unloaded, err := l.host.Modules.Unload(ctx, layer, l.store.Boot.Get().Modules)
	if len(unloaded) > 0 || err != nil {
		l.noteStep("modules", "unload "+strings.Join(unloaded, " "), time.Since(begun), err)
	}
	l.store.Boot.Update(func(boot *state.Boot) {
		boot.Modules = slices.DeleteFunc(boot.Modules, func(name string) bool { return slices.Contains(unloaded, name) })
		if len(unloaded) > 0 {
			boot.Tunables = nil
		}
	})
	return err
}

func (l *loop) moduleEvents(before, now snapshot.Modules) {
	if !now.Ready && now.Reason != before.Reason && now.Reason != snapshot.WaitingForModules {
		l.event(true, now.Reason, "", now.Message)
	}
	if now.Pending != nil && (before.Pending == nil || before.Pending.Message != now.Pending.Message) {
		l.event(now.Pending.Failed, snapshot.UpgradePending, "", now.Pending.Message)
	}
	for _, next := range now.NextKernels {
		if !next.Usable && !slices.Contains(before.NextKernels, next) {
			l.event(true, snapshot.NextKernelUnusable, "", fmt.Sprintf("kernel %s may boot next and has no usable Lustre modules: %s", next.Release, next.Message))
		}
	}
}
