package sim

import (
	"context"
	"slices"
	"syscall"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/modules"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

type kernelModules struct{ *Node }

var (
	networkLayer = []string{"libcfs", "lnet", "ksocklnd"}
	clientLayer  = []string{"obdclass", "ptlrpc", "fld", "fid", "lmv", "osc", "lov", "mdc", "mgc", "lustre"}
)

func (k kernelModules) Plan(_ context.Context, wanted modules.Wanted, layer modules.Layer) (result modules.Result) {
	names := networkLayer
	if layer == modules.Client {
		names = slices.Concat(networkLayer, clientLayer)
	}
	result.MissingDrivers = slices.DeleteFunc(slices.Clone(wanted.Drivers), func(name string) bool { return name == "ksocklnd" })
	err := k.Change(func(s *State) {
		missing := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(s.Modules, name) })
		switch {
		case len(missing) > 0 && wanted.CheckOnly:
			result.Verdict = health.Fault(snapshot.WaitingForModules, "not loaded: "+health.List(missing), "load them, or set the policy to Load")
		case len(missing) > 0 && s.NoModules:
			result.Verdict = health.Fault(snapshot.NoModulesForKernel, "the simulated node has no modules for its kernel", "add a bundle")
		default:
			result.Verdict = snapshot.Verdict{Ready: true, Reason: snapshot.Loaded, Message: Version + ", from the simulated host"}
			result.Version, result.Origin, result.Loaded = Version, "the simulated host", missing
		}
	})
	if err != nil {
		result.Verdict = health.Fault(snapshot.ModuleDamaged, err.Error(), "remove the simulated node's directory")
	}
	return result
}

func (k kernelModules) Ensure(ctx context.Context, wanted modules.Wanted, layer modules.Layer, own func([]string) error) modules.Result {
	result := k.Plan(ctx, wanted, layer)
	for _, name := range result.Loaded {
		err := own([]string{name})
		if err == nil {
			err = sleep(ctx, 10*time.Millisecond)
		}
		if err == nil {
			err = k.Change(func(s *State) { s.Modules = append(s.Modules, name) })
		}
		if err != nil {
			return modules.Result{Modules: snapshot.Modules{Verdict: health.Fault(snapshot.WaitingForModules, err.Error(), "")}}
		}
	}
	return result
}

func (k kernelModules) Unload(_ context.Context, layer modules.Layer, owned []string) ([]string, error) {
	return ask(k.Node, func(s *State) (unloaded []string, err error) {
		for _, name := range slices.Backward(slices.Clone(s.Modules)) {
			if !slices.Contains(owned, name) || layer == modules.Client && slices.Contains(networkLayer, name) {
				continue
			}
			if len(s.Mounts) > 0 || s.Started && slices.Contains(networkLayer, name) {
				return unloaded, syscall.EBUSY
			}
			s.Modules, unloaded = slices.DeleteFunc(s.Modules, func(other string) bool { return other == name }), append(unloaded, name)
		}
		return unloaded, nil
	})
}

func (kernelModules) Parameter(string, string) (string, bool) { return "", false }
