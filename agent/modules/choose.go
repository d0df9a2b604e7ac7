package modules

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/kmod"
	"github.com/lustre-agent/lustre-agent/kmod/oci"
)

const (
	waiting = kmod.Reason(snapshot.WaitingForModules)
	// hostSource stands for the host's own tree in a list of bundles.
	hostSource = ""
	// retryInterval spaces the tries of a set that the kernel refused, when there is no other.
	retryInterval = time.Minute
)

// offer is what one source has for a kernel: a set, or the reason for none.
type offer struct {
	set     *moduleSet
	problem *kmod.Problem
	// pulling means that the answer is still to come.
	pulling bool
}

func (p *pass) sources() []string { return append([]string{hostSource}, p.wanted.Bundles...) }

// offer remembers its answers for as long as the survey lasts.
func (p *pass) offer(source string) offer {
	if o, ok := p.survey.offers[source]; ok {
		return o
	}
	var o offer
	if kernel, err := p.runningKernel(); err != nil {
		o.problem = kmod.AsProblem(err)
	} else {
		o = p.examine(source, kernel, p.HostRoot)
	}
	if !o.pulling {
		p.survey.offers[source] = o
	}
	return o
}

// examine checks a source against a kernel that is installed under system.
func (p *pass) examine(source string, kernel *kmod.Kernel, system string) offer {
	config, err := p.config()
	if err != nil {
		return offer{problem: kmod.AsProblem(err)}
	}
	var bundle *kmod.Bundle
	var image cachedImage
	origin := source
	switch {
	case source == hostSource:
		bundle, origin = kmod.HostBundle(system), "the host"
	case oci.IsImage(source):
		if image = p.images.get(source, kernel.Release, p.acting); image.dir == "" {
			return offer{problem: image.problem, pulling: image.pulling}
		}
		origin = image.name
		bundle, err = kmod.OpenBundle("/", image.dir, origin)
	default:
		bundle, err = kmod.OpenBundle(p.HostRoot, source, source)
	}
	var client *kmod.Client
	if err == nil {
		client, err = kernel.FindClient(bundle, p.wanted.Drivers, config)
	}
	if err == nil {
		return offer{set: newSet(kernel.Release, origin, client)}
	}
	problem := *kmod.AsProblem(err)
	if problem.Reason == kmod.ModuleDamaged && image.dir != "" && p.acting && p.images.discard(image) {
		return p.examine(source, kernel, system)
	}
	if !isAbsence(&problem) {
		problem.Message = fmt.Sprintf("from %s: %s", origin, problem.Message)
	}
	problem.Message = asOnHost(p.HostRoot, problem.Message)
	return offer{problem: &problem}
}

// asOnHost makes a message name the host's files as the host does.
func asOnHost(hostRoot, message string) string {
	if hostRoot == "/" {
		return message
	}
	return strings.ReplaceAll(message, hostRoot+"/", "/")
}

// isAbsence tells a source that has nothing from one that has something wrong.
func isAbsence(p *kmod.Problem) bool { return p.Reason == kmod.NoModulesForKernel && p.Module == "" }

// choose returns the first set that fits the kernel, has not failed, and matches the given loaded modules.
func (p *pass) choose(loaded map[string]kmod.Loaded) (*moduleSet, *kmod.Problem) {
	var problems []*kmod.Problem
	var retry *moduleSet
	usable := func(set *moduleSet) bool {
		failure := p.state.failure(set)
		switch differing := set.differing(loaded); {
		case failure != nil:
			problems = append(problems, failure.Problem)
			if retry == nil && len(differing) == 0 && p.now().Sub(failure.Time).Abs() >= retryInterval {
				retry = set
			}
		case len(differing) > 0:
			problems = append(problems, &kmod.Problem{
				Reason: kmod.ModuleVersionsMixed,
				Message: fmt.Sprintf("the loaded %s and Lustre %s from %s are of different builds, so the rest was not loaded",
					strings.Join(differing, ", "), set.Version, set.Origin),
				Fix: "unload those modules or reboot, or supply the build that they came from",
			})
		default:
			return true
		}
		return false
	}
	for _, source := range p.sources() {
		switch o := p.offer(source); {
		case o.pulling:
			return nil, o.problem
		case o.problem != nil:
			problems = append(problems, o.problem)
		case usable(o.set):
			return o.set, nil
		}
	}
	// Modules that were simply taken away are not brought back from the copy, unless a part of them is loaded.
	if len(loaded) > 0 || slices.ContainsFunc(problems, func(p *kmod.Problem) bool { return !isAbsence(p) }) {
		before := problems
		if set := p.lastGood(); set != nil && usable(set) {
			return set, nil
		}
		problems = before
	}
	if retry != nil {
		return retry, nil
	}
	return nil, summarize(problems)
}

// summarize takes its reason from the first source that had something to offer.
// The sources that had nothing are named only if no modules were found at all.
func summarize(problems []*kmod.Problem) *kmod.Problem {
	telling := slices.DeleteFunc(slices.Clone(problems), isAbsence)
	if len(telling) == 0 || telling[0].Reason == kmod.NoModulesForKernel {
		telling = append(telling, problems...)
	}
	var messages []string
	for _, p := range telling {
		if !slices.Contains(messages, p.Message) {
			messages = append(messages, p.Message)
		}
	}
	summary := *telling[0]
	summary.Message = strings.Join(messages, "; ")
	return &summary
}
