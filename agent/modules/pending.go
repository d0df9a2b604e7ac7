package modules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lustre-agent/lustre-agent/agent/internal/modset"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/kmod"
)

// pending compares what is loaded with what a fresh boot would load. It is nil if they agree.
func (p *pass) pending() *snapshot.PendingUpgrade {
	pending := p.difference()
	switch {
	case pending == nil || pending.Failed:
	case !p.ours():
		pending.Adopted = true
		pending.Message += "; someone else loaded the modules, so the agent will not replace them before a reboot"
	default:
		pending.Message += "; that takes effect at the next reboot, or sooner with modules.upgrade WhenDrained or Rolling"
	}
	return pending
}

func (p *pass) difference() *snapshot.PendingUpgrade {
	choice := p.choose(nil)
	set := choice.Set
	p.result.Undecided = choice.Coming || slices.ContainsFunc(choice.PassedOver, func(o modset.Offer) bool { return o.Late })
	switch {
	case choice.Coming:
		return p.firstRefusal(choice.PassedOver)
	case set == nil || choice.Kind == modset.Kept:
		return cmp.Or(p.firstRefusal(choice.PassedOver), p.firstEmptyImage(choice.PassedOver), p.changeTo(p.loadedWithWantedSettings()))
	case p.changeTo(set) == nil:
		// An unfit tree on the host is the usual reason to have a bundle, and no news while that one serves.
		return p.firstRefusal(slices.DeleteFunc(choice.PassedOver, func(o modset.Offer) bool {
			return o.Kind == modset.Host && (o.Set == nil || len(o.Set.DriverFaults) > 0)
		}))
	case choice.LastResort:
		return refused(choice.Offer)
	case p.lostDriver(set) != "":
		return refused(modset.Offer{Set: set, Problem: set.DriverProblem()})
	}
	return p.changeTo(set)
}

func refused(o modset.Offer) *snapshot.PendingUpgrade {
	pending := &snapshot.PendingUpgrade{
		Failed:  true,
		Message: fmt.Sprintf("the wanted modules cannot be used (%s), so those that are loaded stay: %v", o.Problem.Reason, o.Problem),
	}
	if o.Set != nil {
		pending.Version = o.Set.Version
	}
	return pending
}

// firstRefusal describes the first source that has something other than what is loaded, and cannot be used.
func (p *pass) firstRefusal(passedOver []modset.Offer) *snapshot.PendingUpgrade {
	for _, o := range passedOver {
		switch {
		case o.Empty, o.Set != nil && p.changeTo(o.Set) == nil:
		case o.Problem.Reason == kmod.ModuleLoadingDisabled && (!p.ours() || kmod.ReadPolicy(p.HostRoot).LoadingDisabled):
			// A hardened host loads its modules first, and then forbids loading.
		default:
			return refused(o)
		}
	}
	return nil
}

// firstEmptyImage describes an image that has nothing for the running kernel, as when its tag has moved.
func (p *pass) firstEmptyImage(passedOver []modset.Offer) *snapshot.PendingUpgrade {
	if i := slices.IndexFunc(passedOver, func(o modset.Offer) bool { return o.Kind == modset.Image && o.Empty }); i >= 0 && p.ours() {
		return refused(passedOver[i])
	}
	return nil
}

// lostDriver returns a wanted driver that is loaded and that a set lacks, or "".
func (p *pass) lostDriver(set *modset.Set) string {
	for _, driver := range p.wanted.Drivers {
		if _, loaded := p.loaded[driver]; loaded && set.DriverFaults[driver] != "" {
			return driver
		}
	}
	return ""
}

// loadedWithWantedSettings stands in for a set when no source has the loaded modules.
func (p *pass) loadedWithWantedSettings() *modset.Set {
	set := &modset.Set{}
	config, err := p.question(p.running()).config()
	if err != nil || p.ours() { // With nothing to load in their place, ours must not be unloaded.
		return set
	}
	for name, module := range p.loaded {
		set.Files = append(set.Files, modset.File{Name: name, Version: module.Version, SourceVersion: module.SourceVersion, Settings: config.Settings(name)})
	}
	return set
}

// changeTo says how a set differs from what is loaded, or returns nil.
func (p *pass) changeTo(set *modset.Set) *snapshot.PendingUpgrade {
	change := &snapshot.PendingUpgrade{}
	var parts []string
	if len(set.Differing(p.loaded)) > 0 {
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
func (p *pass) changedParameters(f modset.File, module kmod.Loaded, unknown []string) (changed []string) {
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
