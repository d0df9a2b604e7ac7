package kmod

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

var (
	networkModules = []string{"libcfs", "lnet"}
	driverModules  = []string{"ksocklnd", "ko2iblnd", "kefalnd", "kkfilnd", "kgnilnd"}
	// The kernel looks some of these up by name, mgc among them, so lustre's dependencies are not enough.
	fileSystemModules = []string{"obdclass", "ptlrpc", "fld", "fid", "lmv", "osc", "lov", "mdc", "mgc", "lustre"}
)

// FileSystemModules returns the modules that a client needs above LNet. Loading them starts LNet.
func FileSystemModules() []string { return slices.Clone(fileSystemModules) }

// LustreModules returns the names of the modules of a Lustre client, with every network driver.
func LustreModules() []string { return slices.Concat(networkModules, driverModules, fileSystemModules) }

// IsLustre reports whether name is one of [LustreModules].
func IsLustre(name string) bool {
	return slices.Contains(networkModules, name) || slices.Contains(driverModules, name) || slices.Contains(fileSystemModules, name)
}

// LustreVersion returns the one version of Lustre among modules, given as names and version fields.
// It is empty if there are only LNet's modules, whose versions are not Lustre's. The error is a [*Problem].
func LustreVersion(versions map[string]string) (string, error) {
	version, p := oneVersion(versions)
	if p != nil {
		return "", p
	}
	return version, nil
}

func oneVersion(versions map[string]string) (string, *Problem) {
	byVersion, last := map[string][]string{}, ""
	for _, name := range fileSystemModules {
		if version := versions[name]; version != "" {
			byVersion[version], last = append(byVersion[version], name), version
		}
	}
	if len(byVersion) <= 1 {
		return last, nil
	}
	var groups []string
	for _, version := range slices.Sorted(maps.Keys(byVersion)) {
		groups = append(groups, fmt.Sprintf("%s (%s)", version, strings.Join(byVersion[version], ", ")))
	}
	return "", mixed("", "the modules are of Lustre "+strings.Join(groups, " and "))
}

// Client is a set of Lustre's modules that fits a kernel.
type Client struct {
	Version string
	// Dir is the tree that holds Lustre's own modules.
	Dir string
	// Network is LNet, its drivers and all that they need. The drivers are optional steps.
	Network Set
	// FileSystem is the rest. Configure LNet before loading it.
	FileSystem Set
	// DriverProblems says why a wanted driver is not in Network.
	DriverProblems map[string]*Problem
	// Bundled has the modules that come from the bundle, each with its SHA-256 if the bundle lists that.
	// It is empty for the host's own modules.
	Bundled map[string]string
	Findings
}

// FindClient picks the modules of a Lustre client from a bundle, and checks them against the kernel and the
// bundle's digests. Lustre's own all come from one tree; the kernel's tree supplies what they depend on.
//
// Modules that the bundle has for another release are taken only if the kernel's symvers file proves that
// they fit, as RHEL's weak-modules does. config may be nil. The error is a [*Problem].
func (k *Kernel) FindClient(b *Bundle, drivers []string, config *Config) (*Client, error) {
	tree, err := b.tree(k)
	if err != nil {
		return nil, AsProblem(err)
	}
	if tree != nil && (tree.Has("lustre") || tree.Has("lnet")) {
		return k.clientIn(b, tree, drivers, config)
	}
	others := slices.DeleteFunc(b.LustreKernels(), func(release string) bool { return release == k.Release })
	p := &Problem{
		Reason: NoModulesForKernel, Message: fmt.Sprintf("no Lustre modules for kernel %s in %s", k.Release, b.name),
		Fix: "install Lustre's modules for that kernel, or add a bundle that has them",
	}
	if len(others) == 0 {
		return nil, p
	}
	if !b.host && k.symvers() != nil {
		for _, release := range slices.Backward(others) {
			if tree, err := OpenTree(b.root, b.trees[release]); err == nil {
				if c, err := k.clientIn(b, tree, drivers, config); err == nil {
					return c, nil
				} else if AsProblem(err).Reason != KernelMismatch {
					return nil, err
				}
			}
		}
	}
	p.Message += ", only for " + strings.Join(others, ", ")
	return nil, p
}

func (k *Kernel) clientIn(b *Bundle, tree *Tree, drivers []string, config *Config) (*Client, error) {
	digests, err := b.checkDigests(tree)
	if err != nil {
		return nil, err
	}
	r := newResolver(config, []*Tree{tree})
	r.signers = b.Signers
	if k.tree != nil && k.tree != tree {
		r.trees = append(r.trees, k.tree)
	}
	r.pinned = func(name string) bool { return IsLustre(name) || slices.Contains(drivers, name) }
	if k.running {
		r.supplied = func(name string, file *Module) bool { return isLoadedFromElsewhere(k.root, name, file) }
	}
	likely := slices.Concat(networkModules, drivers, fileSystemModules)
	modules, _ := tree.openAll(likely) // Resolving meets the errors again, and knows which matter.
	for i, m := range modules {
		r.read[likely[i]] = m
	}

	all, findings, err := k.fit(r, slices.Concat([]string{"lnet"}, fileSystemModules))
	if err != nil {
		return nil, err
	}
	c := &Client{Dir: tree.dir, Findings: findings, DriverProblems: map[string]*Problem{}}
	if step := all.Find("lustre"); step != nil {
		c.Version = step.Version
	}
	if c.Network, err = r.resolve([]string{"lnet"}); err != nil {
		return nil, err
	}
	for _, driver := range drivers {
		set, findings, err := k.fit(r, []string{driver})
		if err != nil {
			// A mistake in the settings is the user's to mend, not a reason to run without the network.
			if c.DriverProblems[driver] = AsProblem(err); c.DriverProblems[driver].Reason == ParameterRejected {
				return nil, err
			}
			continue
		}
		c.UnknownParameters = append(c.UnknownParameters, findings.UnknownParameters...)
		for _, note := range findings.Unchecked {
			c.unchecked("%s", note)
		}
		for _, step := range set {
			if c.Network.Find(step.Name) == nil {
				step.Optional = true
				c.Network = append(c.Network, step)
			}
		}
	}
	for _, step := range all {
		if early := c.Network.Find(step.Name); early == nil {
			c.FileSystem = append(c.FileSystem, step)
		} else if !step.Optional {
			early.Optional = false
		}
	}
	c.Bundled = map[string]string{}
	for _, step := range slices.Concat(c.Network, c.FileSystem) {
		if !b.host && tree.Has(step.Name) {
			c.Bundled[step.Name] = digests[tree.files[step.Name]]
		}
	}
	slices.Sort(c.UnknownParameters)
	c.UnknownParameters = slices.Compact(c.UnknownParameters)
	return c, nil
}

func (k *Kernel) fit(r *resolver, names []string) (Set, Findings, error) {
	var assumed []string
	if k.sample == nil {
		r.absent = func(name string) { assumed = append(assumed, name) }
	}
	set, err := r.resolve(names)
	if err != nil {
		return nil, Findings{}, err
	}
	for _, step := range set {
		if why := k.whyForbidden(r, step.Name); why != "" && !step.Optional {
			return nil, Findings{}, &Problem{
				Reason: ModuleLoadingDisabled, Module: step.Name, Message: step.Name + " is " + why,
				Fix: "remove that entry, or have something else load the modules",
			}
		}
	}
	if err := r.checkSigners(set); err != nil {
		return nil, Findings{}, err
	}
	findings, err := k.Check(set)
	for _, step := range set {
		findings.UnknownParameters = append(findings.UnknownParameters, r.config.strayWords[step.Name]...)
	}
	for _, name := range assumed {
		findings.unchecked("whether kernel %s has %s, as its own modules are not at hand", k.Release, name)
	}
	return set, findings, err
}

// whyForbidden is strict for Lustre's own modules. For those that they depend on it is as modprobe,
// which heeds no blacklist there, and leaves a loaded module alone.
func (k *Kernel) whyForbidden(r *resolver, name string) string {
	switch {
	case r.pinned(name):
		return r.config.whyUnwanted(name)
	case k.running && IsLoaded(k.root, name):
		return ""
	}
	return r.config.disabled[name]
}
