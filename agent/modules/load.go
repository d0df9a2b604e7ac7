package modules

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/internal/modset"
	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/kmod"
)

// kernelDeadline is far more than the slowest of Lustre's modules takes to start or to stop.
const kernelDeadline = 3 * time.Minute

type loadResponse struct {
	kmod.Outcome
	Problem *kmod.Problem
}

var loadCall = isolate.Register("load modules", func(set kmod.Set) (loadResponse, error) {
	defer debug.FreeOSMemory() // The child lives on, and may have decompressed modules.
	outcome, err := kmod.Load(set)
	if err != nil {
		return loadResponse{outcome, kmod.AsProblem(err)}, nil
	}
	return loadResponse{Outcome: outcome}, nil
})

// load returns why optional files did not load, or why the set did not. A problem of the set's is recorded against it.
func (p *pass) load(set *modset.Set, files []modset.File, own func([]string) error) (map[string]*kmod.Problem, *kmod.Problem) {
	if !slices.ContainsFunc(files, func(f modset.File) bool { return !f.Optional || kmod.IsLustre(f.Name) }) {
		return nil, nil
	}
	ready, err := p.prepare(set, files)
	defer os.RemoveAll(p.copiesDir())
	switch {
	case err != nil:
		p.survey.made = time.Time{} // The files may have changed.
		return nil, &kmod.Problem{
			Reason: waiting, Message: fmt.Sprintf("cannot copy Lustre %s from %s to load it: %v", set.Version, set.Origin, err),
			Fix: "check that the state directory has room; it is tried again",
		}
	case ready.Problem != nil:
		return nil, p.refuse(set, ready.Problem)
	}
	for _, warning := range ready.Warnings {
		p.Log.Warn(warning)
	}
	steps := make(kmod.Set, len(files))
	for i, f := range files {
		module := &kmod.Module{Name: f.Name, Path: ready.Paths[i], Depends: f.Depends}
		settings := kmod.Settings{}
		maps.Copy(settings, p.defaults[f.Name])
		maps.Copy(settings, f.Settings)
		steps[i] = kmod.Step{Module: module, After: f.After, Optional: f.Optional, Settings: settings}
	}
	if err := own(steps.Names()); err != nil {
		return nil, &kmod.Problem{Reason: waiting, Message: "nothing was loaded, as that could not be recorded first: " + err.Error(), Fix: "make the state directory writable"}
	}
	p.state.aboutToLoad(set, files, p.HostRoot)
	p.saveState()
	p.trials.beforeLoad(set.ID(), p.state.Boot)

	ctx, cancel := context.WithTimeout(p.ctx, kernelDeadline)
	defer cancel()
	response, err := p.insert(ctx, p.Pool, "", steps)
	p.observe()
	p.survey.confirmed = p.now()
	if err == nil {
		p.trials.afterLoad()
	}
	if err != nil {
		return nil, &kmod.Problem{
			Reason: waiting, Message: fmt.Sprintf("loading Lustre %s from %s has not finished: %v", set.Version, set.Origin, err),
			Fix: "read the kernel's log; a module that hangs as it starts needs a reboot",
		}
	}
	if problem := p.driverSpoils(set, response.Skipped); problem != nil {
		gone, _ := unloadCall.Do(ctx, p.Pool, "", response.Loaded) // What stays is seen, and keeps other builds out.
		response.Problem, response.Loaded = problem, slices.DeleteFunc(response.Loaded, func(name string) bool { return slices.Contains(gone, name) })
		p.observe()
	}
	p.result.Loaded = append(p.result.Loaded, response.Loaded...)
	if len(response.Loaded) < len(files) {
		p.forgetLoaded(slices.DeleteFunc(steps.Names(), func(name string) bool { return slices.Contains(response.Loaded, name) }))
	}
	if response.Problem != nil {
		p.trials.drop()
		return nil, p.refuse(set, response.Problem)
	}
	if _, failed := p.state.Failures[set.Fingerprint()]; failed && p.layer == Client {
		delete(p.state.Failures, set.Fingerprint())
		p.saveState()
	}
	if len(response.Loaded) > 0 {
		p.Log.Info("loaded modules", "origin", set.Origin, "version", set.Version, "modules", strings.Join(response.Loaded, " "))
	}
	return response.Skipped, nil
}

// refuse records a problem against a set, for the rest of this boot.
func (p *pass) refuse(set *modset.Set, problem *kmod.Problem) *kmod.Problem {
	problem.Message = fmt.Sprintf("from %s: %s", set.Origin, strings.ReplaceAll(problem.Message, ourRoot(), ""))
	p.Log.Warn("modules did not load", "origin", set.Origin, "reason", problem.Reason, "cause", problem.Message)
	p.state.Failures[set.Fingerprint()] = modset.Refusal{Problem: problem, Time: p.now()}
	p.saveState()
	return problem
}

// driverSpoils returns a driver's refusal if it counts against the whole set: when a parameter is at fault, or when
// another set is kept in which the driver worked.
func (p *pass) driverSpoils(set *modset.Set, skipped map[string]*kmod.Problem) *kmod.Problem {
	for _, driver := range p.wanted.Drivers {
		problem := skipped[driver]
		if problem == nil {
			continue
		}
		if problem.Reason == kmod.ParameterRejected {
			return problem
		}
		for _, kept := range p.kept.Sets {
			good := p.offer(source{modset.Kept, kept.ID}, p.running()).Set
			if good != nil && good.Find(driver) != nil && good.ID() != set.ID() {
				return problem
			}
		}
	}
	return nil
}

// Unload removes those of the owned modules that belong to a layer or to the one above, and returns the ones that
// are gone by this call. It never forces. A module of the kernel's own that something else has come to use, such
// as sunrpc, stays without an error.
func (m *Manager) Unload(ctx context.Context, layer Layer, owned []string) (unloaded []string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	names := slices.DeleteFunc(slices.Clone(owned), func(name string) bool {
		return layer == Client && !slices.Contains(kmod.FileSystemModules(), name) || !kmod.IsLoaded(m.HostRoot, name)
	})
	if len(names) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, kernelDeadline)
	defer cancel()
	unloaded, err = unloadCall.Do(ctx, m.Pool, "", names)
	m.readRecords()
	m.forgetLoaded(unloaded)
	if slices.Contains(unloaded, "lnet") {
		m.trials.drop()
	}
	return unloaded, err
}

var unloadCall = isolate.Register("unload modules", func(names []string) (unloaded []string, err error) {
	// The order of loading, reversed, also frees the modules that are held by name and not by symbol.
	order := kmod.LustreModules()
	slices.SortStableFunc(names, func(a, b string) int { return slices.Index(order, b) - slices.Index(order, a) })
	for progress := true; progress; {
		progress, err = false, nil
		var left []string
		for _, name := range names {
			failed := kmod.Unload(name)
			switch {
			case failed == nil:
				unloaded, progress = append(unloaded, name), true
				continue
			case errors.Is(failed, kmod.ErrInUse) && name == "lustre":
				return unloaded, failed // A superblock lives on. Take nothing from under it.
			case err == nil && (kmod.IsLustre(name) || !errors.Is(failed, kmod.ErrInUse)):
				err = failed
			}
			left = append(left, name)
		}
		names = left
	}
	return unloaded, err
})
