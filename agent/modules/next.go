package modules

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"

	"github.com/lustre-agent/lustre-agent/agent/internal/modset"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/kmod"
)

// stagedDeployment is where ostree names the deployment that it will make the default at shutdown.
const stagedDeployment = "/run/ostree/staged-deployment"

// nextKernels says whether each kernel that the node may boot next has modules. It pulls the images for them,
// so that the reboot needs no registry.
func (p *pass) nextKernels() []snapshot.NextKernel {
	s := p.survey
	// A cold start has better things to do first.
	if s.nextKnown || len(p.result.Loaded) > 0 {
		return s.next
	}
	kernels := p.installedKernels()
	s.next = nil
	s.nextKnown = true
	s.bundleKernels = p.bundleKernels()
	if p.acting {
		defer p.collectGarbage(kernels)
	}
	// Whoever loads modules from elsewhere, as KMM does, will also have to find the next ones.
	if p.wanted.CheckOnly && (len(kernels) == 0 || !slices.Contains(kmod.HostBundle(p.HostRoot).LustreKernels(), s.release)) {
		return nil
	}
	for _, kernel := range kernels {
		if next, sure := p.judge(kernel); sure {
			s.next = append(s.next, next)
		}
	}
	// The running kernel may boot next too. It is worth a word only if its modules could not be had again.
	_, hasLustre := p.loaded["lustre"]
	listed := slices.ContainsFunc(kernels, func(k target) bool { return k.Release == s.release })
	if hasLustre && p.ours() && !listed && !kmod.ReadPolicy(p.HostRoot).LoadingDisabled {
		if next, sure := p.judge(p.running()); sure && !next.Usable {
			s.next = append(s.next, next)
		}
	}
	return s.next
}

// judge is not sure while an image is on its way. The end of the pull renews the survey.
func (p *pass) judge(kernel target) (next snapshot.NextKernel, sure bool) {
	next.Release = kernel.Release
	choice := modset.Choose(p.offers(kernel), modset.Facts{Now: p.now(), Crashes: p.trials.crashes()})
	switch set := choice.Set; {
	case choice.Coming:
		return next, false
	case set == nil:
		next.Message = choice.Problem.Error()
	case p.lostDriver(set) != "":
		next.Message = set.DriverFaults[p.lostDriver(set)]
	default:
		next.Usable = true
		next.Message = set.Describe()
		if choice.Kind == modset.Kept {
			next.Message = "the agent's copy of " + next.Message
		}
	}
	return next, true
}

// installedKernels finds newer kernels in /lib/modules and in ostree's deployments, and any that is staged:
// a staged image may have the same kernel as this one, and no Lustre.
func (p *pass) installedKernels() (kernels []target) {
	add := func(system string, staged bool) {
		for _, release := range kmod.InstalledKernels(system) {
			if (staged || kmod.CompareReleases(release, p.survey.release) > 0) &&
				!slices.ContainsFunc(kernels, func(k target) bool { return k.Release == release }) {
				kernels = append(kernels, target{release, system})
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
