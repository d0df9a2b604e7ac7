package modules

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lustre-agent/lustre-agent/agent/internal/modset"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/kmod"
)

// pass is one call of Ensure or Plan.
type pass struct {
	*Manager
	ctx context.Context
	// wanted has no Defaults, so that a change of those repeats no survey.
	wanted   Wanted
	defaults map[string]map[string]string
	layer    Layer
	// acting is false when nothing on the host may change.
	acting bool
	// loaded are Lustre's modules in the kernel.
	loaded map[string]kmod.Loaded
	survey *survey
	// kernels hold the names of all of a host's modules, so they are not kept for longer.
	kernels map[target]*kmod.Kernel
	result  Result
}

func (m *Manager) newPass(ctx context.Context, wanted Wanted, layer Layer, acting bool) *pass {
	m.readRecords()
	p := &pass{Manager: m, ctx: ctx, wanted: wanted, layer: layer, acting: acting, kernels: map[target]*kmod.Kernel{}}
	p.defaults = wanted.Defaults
	p.wanted.Defaults = nil
	p.observe()
	return p
}

func (p *pass) observe() {
	p.loaded = map[string]kmod.Loaded{}
	for _, name := range slices.Concat(kmod.LustreModules(), p.wanted.Drivers) {
		if _, seen := p.loaded[name]; !seen && kmod.IsLoaded(p.HostRoot, name) {
			p.loaded[name] = kmod.ReadLoaded(p.HostRoot, name)
		}
	}
}

// required lists the modules without which the layer does not work.
func (p *pass) required() []string {
	if p.layer == Network {
		return []string{"lnet"}
	}
	return append([]string{"lnet"}, kmod.FileSystemModules()...)
}

func (p *pass) missing(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { _, ok := p.loaded[name]; return ok })
}

func (p *pass) ensure(own func([]string) error) Result {
	if p.acting {
		p.trials.resume()
		p.takeOverGood()
	}
	p.refreshSurvey(len(p.missing(p.required())) > 0)
	var problem *kmod.Problem
	if _, mixed := p.version(); mixed != nil {
		problem = mixed
	} else if !p.wanted.CheckOnly {
		problem = p.supply(own)
	} else if missing := p.missing(p.required()); len(missing) > 0 {
		problem = &kmod.Problem{
			Reason:  waiting,
			Message: fmt.Sprintf("waiting for someone else to load %s into kernel %s", strings.Join(missing, ", "), p.survey.release),
			Fix:     "check what loads them, such as KMM's Module, or set modules.policy to Load",
		}
	}
	p.result.MissingDrivers = p.missing(p.wanted.Drivers)
	p.result.NextKernels = p.nextKernels()
	p.result.BundleKernels = p.survey.bundleKernels
	if problem != nil {
		p.survey.troubled = true
		p.result.Verdict = snapshot.Verdict{Reason: snapshot.Reason(problem.Reason), Message: problem.Message, Next: problem.Fix}
	} else {
		p.describeLoaded()
	}
	if p.acting {
		p.noteOutcome()
	}
	return p.result
}

func (p *pass) noteOutcome() {
	complete := p.result.Ready && p.layer == Client
	if complete {
		p.trials.afterLoad()
		p.season()
	}
	if complete || !p.result.Ready {
		p.images.setUrgent(!complete)
	}
}

// version returns the version of Lustre that is loaded, if there is one and only one.
func (p *pass) version() (string, *kmod.Problem) {
	versions := map[string]string{}
	for name, module := range p.loaded {
		versions[name] = module.Version
	}
	version, err := kmod.LustreVersion(versions)
	if err != nil {
		problem := *kmod.AsProblem(err)
		problem.Message = "in the kernel, " + problem.Message
		problem.Fix = "unload them or reboot, and let only one thing load Lustre's modules"
		return "", &problem
	}
	return version, nil
}

// supply loads what is missing, from one source after another.
func (p *pass) supply(own func([]string) error) *kmod.Problem {
	for {
		needed := len(p.missing(p.required())) > 0
		if !needed && !slices.ContainsFunc(p.missing(p.wanted.Drivers), func(d string) bool { return p.survey.driverFaults[d] == "" }) {
			return nil
		}
		choice := p.choose(p.loaded)
		set := choice.Set
		if set == nil && !needed {
			p.blameDrivers(func(string) string { return choice.Problem.Message })
			return nil
		} else if set == nil {
			p.result.Restart = p.shouldRestart()
			return choice.Problem
		}
		steps := p.filesToLoad(set)
		if !p.acting {
			p.pretend(set, steps)
			return nil
		}
		skipped, problem := p.load(set, steps, own)
		switch {
		case problem == nil:
			p.blameDrivers(func(driver string) string {
				if fault := skipped[driver]; fault != nil {
					return fault.Error()
				}
				return set.DriverFaults[driver]
			})
			if missing := p.missing(p.required()); len(missing) > 0 {
				return &kmod.Problem{Reason: waiting, Message: "someone else is loading or unloading " + strings.Join(missing, ", "), Fix: "wait; if this lasts, read the kernel's log"}
			}
			return nil
		case problem.Reason == waiting: // The set is not at fault.
			return problem
		case !needed:
			p.blameDrivers(func(string) string { return problem.Message })
			return nil
		}
	}
}

// filesToLoad returns the files of the layer, and of the one below, that are not in the kernel.
func (p *pass) filesToLoad(set *modset.Set) []modset.File {
	return slices.DeleteFunc(slices.Clone(set.Files), func(f modset.File) bool {
		return f.Layer > modset.Layer(p.layer) || kmod.IsLoaded(p.HostRoot, f.Name)
	})
}

// blameDrivers notes why drivers are missing, so that they are not sought again at every call.
func (p *pass) blameDrivers(why func(driver string) string) {
	for _, driver := range p.missing(p.wanted.Drivers) {
		p.survey.troubled = true
		if p.survey.driverFaults[driver] = why(driver); p.survey.driverFaults[driver] == "" {
			p.survey.driverFaults[driver] = "it is not among the modules in use"
		}
	}
}

// pretend reports a dry run as if the steps had been loaded.
func (p *pass) pretend(set *modset.Set, steps []modset.File) {
	for _, f := range steps {
		p.result.Loaded = append(p.result.Loaded, f.Name)
		p.loaded[f.Name] = kmod.Loaded{Name: f.Name, Version: f.Version, SourceVersion: f.SourceVersion}
	}
	if len(steps) > 0 {
		p.result.Origin, p.result.Version = set.Origin, set.Version
	}
	p.blameDrivers(func(driver string) string { return set.DriverFaults[driver] })
}

// shouldRestart reports, once for each set, that only our own network layer stands in the way of that set.
func (p *pass) shouldRestart() bool {
	if !p.acting || p.layer != Client || !p.ours() || len(p.missing(kmod.FileSystemModules())) < len(kmod.FileSystemModules()) {
		return false
	}
	set := p.choose(nil).Set
	if set == nil || p.survey.restartedFor == set.Fingerprint() {
		return false
	}
	p.survey.restartedFor = set.Fingerprint()
	return true
}

// ours reports whether the agent loaded all of Lustre's modules that are in the kernel.
func (p *pass) ours() bool {
	for _, module := range p.loaded {
		if p.state.loadedAs(module) == nil {
			return false
		}
	}
	return len(p.loaded) > 0
}

func (p *pass) describeLoaded() {
	r := &p.result
	r.Ready, r.Reason = true, snapshot.Loaded
	planned := r.Origin != ""
	top := p.required()[len(p.required())-1]
	if p.state.loadedAs(p.loaded[top]) != nil && !planned {
		r.Origin, r.Version = p.state.Current.Origin, p.state.Current.Version
	}
	if version, _ := p.version(); version != "" {
		r.Version = version
	}
	name := strings.TrimSpace("Lustre " + r.Version)
	switch {
	case planned:
		r.Message = fmt.Sprintf("%s would be loaded from %s", name, r.Origin)
	case r.Origin != "":
		r.Message = fmt.Sprintf("%s, from %s", name, r.Origin)
	default:
		r.Origin = "someone else"
		r.Message = name + ", loaded by someone else"
	}
	if p.wanted.CheckOnly {
		return
	}
	for _, driver := range r.MissingDrivers {
		p.impair(snapshot.NetworkDriverMissing, driver+": "+p.survey.driverFaults[driver])
	}
	if !planned {
		r.Pending = p.pending()
	}
	if unknown := p.unknownParameters(); len(unknown) > 0 {
		p.impair(snapshot.ParameterUnknown, "these parameters are set, but the modules have none of the name and the kernel ignores them: "+strings.Join(unknown, ", "))
	}
	p.warnOfWritableBundles()
}

func (p *pass) impair(reason snapshot.Reason, message string) {
	p.result.Degraded = append(p.result.Degraded, snapshot.Impairment{Reason: reason, Message: message})
}

// unknownParameters adds to those of the set in use the ones of modules that it does not have at all.
func (p *pass) unknownParameters() []string {
	set := p.choose(p.loaded).Set
	if set == nil {
		return nil
	}
	unknown := slices.Clone(set.Ignored)
	for module, parameters := range p.wanted.Parameters {
		if !kmod.IsLustre(module) && set.Find(strings.ReplaceAll(module, "-", "_")) == nil {
			for name := range parameters {
				unknown = append(unknown, module+"."+name)
			}
		}
	}
	slices.Sort(unknown)
	return unknown
}
