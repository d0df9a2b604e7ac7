package modules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/kmod"
)

// pending compares what is loaded with what a fresh boot would load. It is nil if they agree.
func (p *pass) pending() *snapshot.PendingUpgrade {
	pending := p.difference()
	p.survey.upgradePending = pending != nil
	switch {
	case pending == nil || pending.Failed:
	case !p.ours():
		pending.Adopted = true
		pending.Message += "; someone else loaded the modules, so the agent will not replace them before a reboot"
	default:
		pending.Message += "; that takes effect at the next reboot or, with modules.upgrade WhenDrained, once the node is cordoned and its mounts are unused"
	}
	return pending
}

func (p *pass) difference() *snapshot.PendingUpgrade {
	var refused *snapshot.PendingUpgrade
	hostUnfit := false
	refuse := func(version string, problem *kmod.Problem) {
		if refused == nil {
			refused = &snapshot.PendingUpgrade{
				Version: version, Failed: true,
				Message: fmt.Sprintf("the wanted modules cannot be used (%s), so those that are loaded stay: %v", problem.Reason, problem),
			}
		}
	}
	for _, source := range p.sources() {
		o := p.offer(source)
		switch {
		case o.pulling:
			return refused
		case o.problem != nil && isAbsence(o.problem):
		case o.problem != nil && o.problem.Reason == kmod.ModuleLoadingDisabled && (!p.ours() || kmod.ReadPolicy(p.HostRoot).LoadingDisabled):
			// A hardened host loads its modules first, and then forbids loading.
		case o.problem != nil:
			refuse("", o.problem)
			hostUnfit = hostUnfit || source == hostSource
		default:
			change := p.changeTo(o.set)
			if failure := p.state.failure(o.set); failure != nil && change != nil {
				refuse(o.set.Version, failure.Problem)
				continue
			}
			if lost := p.lostDriver(o.set); lost != "" && change != nil {
				refuse(o.set.Version, &kmod.Problem{Reason: kmod.Reason(snapshot.NetworkDriverMissing), Message: o.set.driverFaults[lost], Fix: lost + " is in use"})
				continue
			}
			if change != nil {
				return change
			}
			// An unfit tree on the host is the usual reason to have a bundle, and no news while that one serves.
			if hostUnfit {
				return nil
			}
			return refused
		}
	}
	if refused != nil {
		return refused
	}
	return p.changeTo(p.loadedWithWantedSettings())
}

// lostDriver returns a wanted driver that is loaded and that a set lacks, or "".
func (p *pass) lostDriver(set *moduleSet) string {
	for _, driver := range p.wanted.Drivers {
		if _, loaded := p.loaded[driver]; loaded && set.driverFaults[driver] != "" {
			return driver
		}
	}
	return ""
}

// loadedWithWantedSettings stands in for a set when no source has the loaded modules.
func (p *pass) loadedWithWantedSettings() *moduleSet {
	set := &moduleSet{}
	config, err := p.config()
	if err != nil || p.ours() { // With nothing to load in their place, ours must not be unloaded.
		return set
	}
	for name, module := range p.loaded {
		set.Files = append(set.Files, file{Name: name, Version: module.Version, SourceVersion: module.SourceVersion, Settings: config.Settings(name)})
	}
	return set
}

// changeTo says how a set differs from what is loaded, or returns nil.
func (p *pass) changeTo(set *moduleSet) *snapshot.PendingUpgrade {
	change := &snapshot.PendingUpgrade{}
	var parts []string
	if len(set.differing(p.loaded)) > 0 {
		change.Version = set.Version
		loaded := "another build"
		if p.result.Version != "" && p.result.Version != set.Version {
			loaded = p.result.Version
		}
		parts = append(parts, fmt.Sprintf("Lustre %s from %s is wanted, and %s is loaded", set.Version, set.Origin, loaded))
	}
	for _, f := range set.Files {
		if module, ok := p.loaded[f.Name]; ok {
			change.Parameters = append(change.Parameters, p.changedParameters(f, module, set.Ignored)...)
		}
	}
	if slices.Sort(change.Parameters); len(change.Parameters) > 0 {
		parts = append(parts, "the modules were loaded with other values of "+strings.Join(change.Parameters, ", "))
	}
	if len(parts) == 0 {
		return nil
	}
	change.Message = strings.Join(parts, "; ")
	return change
}

// changedParameters prefers the agent's own record to sysfs, since modules adjust some values as they start.
func (p *pass) changedParameters(f file, module kmod.Loaded, unknown []string) (changed []string) {
	used := p.state.loadedAs(module)
	for name, value := range f.Settings {
		if used == nil {
			if shown, ok := kmod.ReadParameter(p.HostRoot, f.Name, name); ok && !kmod.SameValue(value, shown) {
				changed = append(changed, f.Name+"."+name)
			}
		} else if was, ok := used.Settings[name]; (!ok || was != value) && !slices.Contains(unknown, f.Name+"."+name) {
			changed = append(changed, f.Name+"."+name)
		}
	}
	if used != nil {
		for name := range used.Settings {
			if _, still := f.Settings[name]; !still && !slices.Contains(p.state.Current.Ignored, f.Name+"."+name) {
				changed = append(changed, f.Name+"."+name)
			}
		}
	}
	return changed
}
