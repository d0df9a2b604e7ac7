package modules

import (
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"

	"github.com/lustre-agent/lustre-agent/agent/internal/modset"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/internal/certificates"
	"github.com/lustre-agent/lustre-agent/kmod"
	"github.com/lustre-agent/lustre-agent/kmod/oci"
)

const waiting = kmod.Reason(snapshot.WaitingForModules)

// source is a place that may have modules.
type source struct {
	kind modset.Kind
	// name is an entry of the configuration's bundles, or the ID of a kept set.
	name string
}

// target is a kernel that modules are sought for.
type target struct {
	Release string
	// System is the root, as the agent sees it, of the system that the kernel would boot. It is empty for the kernel that runs.
	System string
}

// sources lists them in the order of preference.
func (p *pass) sources(t target) []source {
	var sources []source
	for _, bundle := range p.wanted.Bundles {
		kind := modset.Directory
		if oci.IsImage(bundle) {
			kind = modset.Image
		}
		sources = append(sources, source{kind, bundle})
	}
	if p.wanted.PreferBundles {
		sources = append(sources, source{kind: modset.Host})
	} else {
		sources = slices.Insert(sources, 0, source{kind: modset.Host})
	}
	for _, kept := range p.kept.inOrderFor(t.Release) {
		sources = append(sources, source{modset.Kept, kept.ID})
	}
	return sources
}

func (p *pass) running() target { return target{Release: p.survey.release} }

// choose answers for the running kernel, with these modules in it.
func (p *pass) choose(loaded map[string]kmod.Loaded) modset.Choice {
	facts := modset.Facts{Now: p.now(), Loaded: loaded, Refusals: p.state.Failures, Crashes: p.trials.crashes()}
	return modset.Choose(p.offers(p.running()), facts)
}

// offers remembers its answers for as long as the survey lasts.
func (p *pass) offers(t target) iter.Seq[modset.Offer] {
	return func(yield func(modset.Offer) bool) {
		for _, s := range p.sources(t) {
			if !yield(p.offer(s, t)) {
				return
			}
		}
	}
}

func (p *pass) offer(s source, t target) modset.Offer {
	key := offerKey{s, t}
	offer, known := p.survey.offers[key]
	if known {
		return offer
	}
	offer = p.ask(s, t)
	offer.Kind = s.kind
	if !offer.Coming {
		p.survey.offers[key] = offer
	}
	return offer
}

func (p *pass) ask(s source, t target) modset.Offer {
	q := p.question(t)
	switch s.kind {
	case modset.Directory:
		return p.askDirectory(s.name, q)
	case modset.Image:
		return p.askImage(s.name, q)
	case modset.Kept:
		kept := p.kept.find(s.name)
		q.Settings = kept.Settings
		if kept.Origin == modset.HostOrigin {
			q.Certificates = nil
		}
		return p.examine(q, location{Dir: p.store.tree(kept.Digest), Origin: kept.Origin})
	}
	return p.examine(q, location{Origin: modset.HostOrigin})
}

func (p *pass) askImage(name string, q question) modset.Offer {
	image := p.images.get(p.now(), name, q.Target.Release, p.acting)
	if image.dir == "" {
		return modset.Offer{Problem: image.problem, Coming: image.coming, Late: image.late}
	}
	offer := p.examine(q, location{Dir: image.dir, Origin: image.name})
	if offer.Problem != nil && offer.Problem.Reason == kmod.ModuleDamaged && p.acting && p.images.discard(image) {
		return p.askImage(name, q)
	}
	return offer
}

// examine reads each kernel only once in a pass.
func (p *pass) examine(q question, at location) modset.Offer {
	if p.kernels[q.Target] == nil {
		kernel, err := q.readKernel()
		if err != nil {
			return modset.Offer{Problem: kmod.AsProblem(err)}
		}
		p.kernels[q.Target] = kernel
	}
	return q.examine(p.kernels[q.Target], at)
}

// question is all that a source is judged by. It can be sent to a child.
type question struct {
	HostRoot     string
	Target       target
	Drivers      []string
	Parameters   map[string]map[string]string
	Certificates []string
	// Settings, unless nil, replace all other parameters.
	Settings map[string]kmod.Settings
}

func (p *pass) question(t target) question {
	return question{
		HostRoot:     p.HostRoot,
		Target:       t,
		Drivers:      p.wanted.Drivers,
		Parameters:   p.wanted.Parameters,
		Certificates: p.wanted.TrustedCertificates,
	}
}

// location is where a source's modules are. Without a Dir, that is the target's own /lib/modules.
type location struct{ Root, Dir, Origin string }

func (q question) readKernel() (*kmod.Kernel, error) {
	if q.Target.System == "" {
		return kmod.RunningKernel(q.HostRoot)
	}
	kernel, err := kmod.ReadKernel(q.Target.System, q.Target.Release)
	if err != nil {
		return nil, err
	}
	kernel.Policy = kmod.ReadPolicy(q.HostRoot)
	kernel.Policy.LoadingDisabled = false // A reboot clears it.
	return kernel, nil
}

// config is the host's modprobe.d with the wanted parameters on top.
func (q question) config() (*kmod.Config, error) {
	config, err := kmod.ReadConfig(q.HostRoot)
	if err != nil {
		return nil, fmt.Errorf("read the host's modprobe.d: %w", err)
	}
	for module, parameters := range q.Parameters {
		for name, value := range parameters {
			config.Set(module, name, value)
		}
	}
	if q.Settings != nil {
		config.ReplaceSettings(q.Settings)
	}
	return config, nil
}

func (q question) open(at location) (*kmod.Bundle, error) {
	switch {
	case at.Dir == "" && q.Target.System == "":
		return kmod.HostBundle(q.HostRoot), nil
	case at.Dir == "":
		return kmod.HostBundle(q.Target.System), nil
	}
	bundle, err := kmod.OpenBundle(at.Root, at.Dir, at.Origin)
	if err != nil {
		return nil, err
	}
	bundle.Signers, err = certificates.ParseAll(q.Certificates)
	return bundle, err
}

func (q question) findClient(kernel *kmod.Kernel, at location) (*kmod.Client, error) {
	config, err := q.config()
	if err != nil {
		return nil, err
	}
	bundle, err := q.open(at)
	if err != nil {
		return nil, err
	}
	return kernel.FindClient(bundle, q.Drivers, config)
}

func (q question) examine(kernel *kmod.Kernel, at location) modset.Offer {
	client, err := q.findClient(kernel, at)
	if err != nil {
		problem := *kmod.AsProblem(err)
		empty := problem.IsAbsence()
		if !empty {
			problem.Message = fmt.Sprintf("from %s: %s", at.Origin, problem.Message)
		}
		problem.Message = asOnHost(q.HostRoot, problem.Message)
		return modset.Offer{Problem: &problem, Empty: empty}
	}
	set := modset.New(kernel.Release, at.Origin, client)
	for i, f := range set.Files {
		set.Files[i].Stamp = stampOf(f.Path)
	}
	for driver, fault := range set.DriverFaults {
		set.DriverFaults[driver] = asOnHost(q.HostRoot, fault)
	}
	return modset.Offer{Set: set}
}

// asOnHost makes a message name the host's files as the host does.
func asOnHost(hostRoot, message string) string {
	if hostRoot == "/" {
		return message
	}
	return strings.ReplaceAll(message, hostRoot+"/", "/")
}

// stampOf is empty for a file that is not there.
func stampOf(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Size(), "@", info.ModTime().UnixNano())
}
