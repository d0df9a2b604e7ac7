package modules

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/kmod"
	"github.com/lustre-agent/lustre-agent/kmod/oci"
)

// stagedDeployment is where ostree names the deployment that it will make the default at shutdown.
const stagedDeployment = "/run/ostree/staged-deployment"

// installedKernel is a kernel and the root, as this process sees it, of the system that it would boot.
type installedKernel struct{ release, system string }

// nextKernels says whether each kernel that the node may boot next has modules. It pulls the images for them,
// so that the reboot needs no registry.
func (p *pass) nextKernels() []snapshot.NextKernel {
	s := p.survey
	// A cold start has better things to do first.
	if s.nextKnown || len(p.result.Loaded) > 0 {
		return s.next
	}
	kernels := p.installedKernels()
	s.next, s.bundleKernels, s.nextKnown = nil, p.bundleKernels(), true
	// Whoever loads modules from elsewhere, as KMM does, will also have to find the next ones.
	if len(kernels) == 0 || p.wanted.CheckOnly && !slices.Contains(kmod.HostBundle(p.HostRoot).LustreKernels(), s.release) {
		return nil
	}
	for _, installed := range kernels {
		if next, known := p.judge(installed); known {
			s.next = append(s.next, next)
		}
	}
	return s.next
}

// bundleKernels lists the newest kernels that the bundle directories have Lustre for.
func (p *pass) bundleKernels() (releases []string) {
	const most = 16
	for _, source := range p.wanted.Bundles {
		if oci.IsImage(source) {
			continue
		}
		if bundle, err := kmod.OpenBundle(p.HostRoot, source, source); err == nil {
			releases = append(releases, bundle.LustreKernels()...)
		}
	}
	slices.SortFunc(releases, kmod.CompareReleases)
	releases = slices.Compact(releases)
	return releases[max(0, len(releases)-most):]
}

// judge is not sure while an image is on its way. The end of the pull renews the survey.
func (p *pass) judge(installed installedKernel) (next snapshot.NextKernel, sure bool) {
	next.Release = installed.release
	kernel, err := kmod.ReadKernel(installed.system, installed.release)
	if err != nil {
		next.Message = err.Error()
		return next, true
	}
	kernel.Policy = kmod.ReadPolicy(p.HostRoot)
	kernel.Policy.LoadingDisabled = false // A reboot clears it.
	var problems []*kmod.Problem
	for _, source := range p.sources() {
		switch o := p.examine(source, kernel, installed.system); {
		case o.pulling:
			return next, false
		case o.problem != nil:
			problems = append(problems, o.problem)
		case p.lostDriver(o.set) != "": // The boot would settle for this set.
			next.Message = o.set.driverFaults[p.lostDriver(o.set)]
			return next, true
		default:
			next.Usable, next.Message = true, fmt.Sprintf("Lustre %s, from %s", o.set.Version, o.set.Origin)
			return next, true
		}
	}
	next.Message = summarize(problems).Error()
	return next, true
}

// installedKernels finds newer kernels in /lib/modules and in ostree's deployments, and any that is staged:
// a staged image may have the same kernel as this one, and no Lustre.
func (p *pass) installedKernels() (kernels []installedKernel) {
	add := func(system string, staged bool) {
		for _, release := range kmod.InstalledKernels(system) {
			if (staged || kmod.CompareReleases(release, p.survey.release) > 0) &&
				!slices.ContainsFunc(kernels, func(k installedKernel) bool { return k.release == release }) {
				kernels = append(kernels, installedKernel{release, system})
			}
		}
	}
	if top := p.onHost("/ostree/deploy"); stampOf(top) != "" {
		deployments, _ := filepath.Glob(filepath.Join(top, "*", "deploy", "*.[0-9]")) // The pattern is valid.
		staged, _ := os.ReadFile(p.onHost(stagedDeployment))                          // Mostly there is none.
		isStaged := func(deployment string) bool { return bytes.Contains(staged, []byte(filepath.Base(deployment))) }
		if i := slices.IndexFunc(deployments, isStaged); i >= 0 {
			add(deployments[i], true)
			return kernels
		}
		for _, deployment := range deployments {
			add(deployment, false)
		}
	}
	add(p.HostRoot, false)
	return kernels
}
