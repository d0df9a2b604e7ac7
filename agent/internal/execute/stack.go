package execute

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/internal/stackfsm"
	"github.com/lustre-agent/lustre-agent/agent/modules"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

// stackExecutor loads and unloads the modules, and starts and stops LNet.
type stackExecutor struct{ Executor }

func (e stackExecutor) loadNetwork(ctx context.Context, a action.LoadNetwork) action.NetworkLoaded {
	if slices.Contains(a.Wanted.Drivers, nid.Net{Type: nid.EFA}.Driver()) {
		// After a look that fails, those parameters that need none are still right.
		_ = lnetExecutor(e).observe(ctx, &a.LNet)
		a.Wanted.Defaults = plan.EFAParameters(a.LNet)
	}
	result := action.NetworkLoaded{Modules: e.load(ctx, a.Wanted, modules.Network)}
	if result.Modules.Ready && (!a.Running || len(result.Modules.Loaded) > 0) {
		result.StartFault = e.startLNet(ctx, len(a.LNet.Settings.Networks) > 0)
	}
	return result
}

func (e stackExecutor) loadClient(ctx context.Context, a action.LoadClient) action.ClientLoaded {
	return action.ClientLoaded{Modules: e.load(ctx, a.Wanted, modules.Client)}
}

func (e stackExecutor) load(ctx context.Context, wanted modules.Wanted, layer modules.Layer) modules.Result {
	begun := time.Now()
	var announced []string
	result := e.Host.Modules.Ensure(ctx, wanted, layer, func(names []string) error {
		announced = append(announced, names...)
		e.Ledger.Boot.Update(func(boot *state.Boot) {
			boot.Modules = slices.Compact(slices.Sorted(slices.Values(append(boot.Modules, names...))))
		})
		return nil
	})
	// A module that did not load is not ours if someone else loads it later. A load that has not finished may yet succeed.
	if result.Reason != snapshot.WaitingForModules {
		e.disownModules(slices.DeleteFunc(announced, func(name string) bool { return slices.Contains(result.Loaded, name) }))
	}
	if len(result.Loaded) > 0 {
		e.report("modules", "load "+strings.Join(result.Loaded, " "), begun, nil)
	}
	return result
}

func (e stackExecutor) disownModules(names []string) {
	if len(names) == 0 {
		return
	}
	e.Ledger.Boot.Update(func(boot *state.Boot) {
		boot.Modules = slices.DeleteFunc(boot.Modules, func(name string) bool { return slices.Contains(names, name) })
	})
}

// networkParameters returns the text of the module parameters from which LNet can take its interfaces.
func (e stackExecutor) networkParameters() string {
	networks, _ := e.Host.Modules.Parameter("lnet", "networks")
	ip2nets, _ := e.Host.Modules.Parameter("lnet", "ip2nets")
	return networks + ip2nets
}

func (e stackExecutor) startLNet(ctx context.Context, declared bool) snapshot.Verdict {
	parameters := e.networkParameters()
	fromParameters := !declared && parameters != ""
	found, err := e.Host.Network.Observe(ctx, nil)
	if err != nil {
		return stackfsm.LNetFailed(fmt.Errorf("start LNet: %w", err))
	}
	if found.Started {
		return snapshot.Verdict{}
	}
	e.Ledger.Boot.Update(func(boot *state.Boot) { boot.LNet = state.LNet{Held: true, SourceRoutes: boot.LNet.SourceRoutes} })
	err = e.step("lnet", "start LNet", func() error { return e.Host.Network.Start(ctx, fromParameters) })
	switch {
	case err == nil, refused(err):
		return snapshot.Verdict{}
	case !fromParameters:
		return stackfsm.LNetFailed(fmt.Errorf("start LNet: %w", err))
	}
	if busy := lnetExecutor(e).portInUse(); busy.Reason != "" {
		return busy
	}
	message := fmt.Sprintf("LNet does not start with the module parameter %q: %v", parameters, err)
	if unusable := plan.UnusableLinks(parameters, found); len(unusable) > 0 {
		message += "; missing, down or without an address: " + health.List(unusable)
	}
	return health.Fault(snapshot.InterfaceMissing, message,
		"bring up every interface that the parameter names, or declare spec.lnet.networks instead")
}

// giveUp is for modules that loaded and do not work. The wrappers of a host that may not be changed lack the method.
func (e stackExecutor) giveUp(ctx context.Context, cause string) {
	if manager, can := e.Host.Modules.(interface{ GiveUp(context.Context, string) }); can && cause != "" {
		manager.GiveUp(ctx, cause)
	}
}

// takeDown needs a node with no Lustre mount of the agent's.
func (e stackExecutor) takeDown(ctx context.Context) error {
	found, err := e.Host.Network.Observe(ctx, nil)
	if err != nil {
		return err
	}
	boot := e.Ledger.Boot.Get()
	in := plan.LNetInput{State: found, Owned: boot.LNet}
	routes, _ := e.Host.Modules.Parameter("lnet", "routes")
	// Stopping LNet would destroy these.
	others := in.MadeByOthers(e.networkParameters(), routes)
	if len(others) > 0 && len(boot.Modules) > 0 {
		return fmt.Errorf("the modules and LNet stay, because someone else added %s; remove that first", health.List(others))
	}
	if err := e.unload(ctx, modules.Client); err != nil {
		return err
	}
	_, err = lnetExecutor(e).change(ctx, found, plan.LNet(in), nil)
	if boot.LNet.Held && found.Started && len(others) == 0 {
		err = errors.Join(err, e.step("lnet", "stop LNet", func() error { return e.Host.Network.Stop(ctx) }))
	}
	if err != nil {
		return err
	}
	e.Ledger.Boot.Update(func(boot *state.Boot) { boot.LNet = state.LNet{} })
	return e.unload(ctx, modules.Network)
}

func (e stackExecutor) unload(ctx context.Context, layer modules.Layer) error {
	begun := time.Now()
	unloaded, err := e.Host.Modules.Unload(ctx, layer, e.Ledger.Boot.Get().Modules)
	if len(unloaded) > 0 || err != nil {
		e.report("modules", "unload "+strings.Join(unloaded, " "), begun, err)
	}
	if len(unloaded) > 0 {
		e.disownModules(unloaded)
		// The node's tunables were the modules'.
		e.Ledger.Boot.Update(func(boot *state.Boot) { boot.Tunables, boot.TunedFiles = nil, nil })
	}
	return err
}
