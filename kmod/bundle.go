package kmod

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
)

// BundleTrees is where a packed bundle, like an image for KMM, has a directory for each kernel.
const BundleTrees = "opt/lib/modules"

var moduleDirs = []string{BundleTrees, "lib/modules", "usr/lib/modules"}

// Bundle is a directory with modules for one or more kernels.
//
// It holds a tree for each under opt/lib/modules/RELEASE, lib/modules/RELEASE, usr/lib/modules/RELEASE or RELEASE.
// Failing those, it is itself one tree.
type Bundle struct {
	// Signers, if there are any, are the certificates of which one must have signed each module that is taken from the bundle.
	// That holds whether or not the kernel checks signatures.
	Signers []*x509.Certificate

	root, dir string
	name      string
	host      bool
	// trees maps a kernel's release to its directory. It is empty if the bundle is one tree.
	trees map[string]string
}

// HostBundle returns the modules that are installed under root.
func HostBundle(root string) *Bundle {
	b := &Bundle{root: root, dir: "/", name: "the host's /lib/modules", host: true, trees: map[string]string{}}
	b.addTrees("/lib/modules")
	b.addTrees("/usr/lib/modules")
	return b
}

// OpenBundle lists the kernels of the bundle in dir. Messages call it name.
func OpenBundle(root, dir, name string) (*Bundle, error) {
	if _, err := listWithin(root, dir); err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		return nil, &Problem{
			Reason: NoModulesForKernel, cause: err,
			Message: fmt.Sprintf("cannot read the bundle %s: %v", name, err), Fix: "name a directory that holds modules",
		}
	}
	b := &Bundle{root: root, dir: dir, name: name, trees: map[string]string{}}
	for _, parent := range moduleDirs {
		b.addTrees(path.Join(dir, parent))
	}
	if len(b.trees) == 0 {
		b.addTrees(dir)
	}
	return b, nil
}

func (b *Bundle) addTrees(parent string) {
	entries, _ := listWithin(b.root, parent) // Most of the places do not exist.
	for _, entry := range entries {
		if release := entry.Name(); IsRelease(release) && b.trees[release] == "" && isDirWithin(b.root, parent, release) {
			b.trees[release] = path.Join(parent, release)
		}
	}
}

// Kernels returns the releases that the bundle has a tree for, oldest first. It is empty if the bundle is one tree.
func (b *Bundle) Kernels() []string { return slices.SortedFunc(maps.Keys(b.trees), CompareReleases) }

// LustreKernels returns those of [Bundle.Kernels] whose trees hold Lustre.
func (b *Bundle) LustreKernels() []string {
	return slices.DeleteFunc(b.Kernels(), func(release string) bool {
		t, err := OpenTree(b.root, b.trees[release])
		return err != nil || !t.Has("lustre")
	})
}

// tree returns nil if the bundle has nothing for the kernel.
func (b *Bundle) tree(k *Kernel) (*Tree, error) {
	dir := b.trees[k.Release]
	switch {
	case k.tree != nil && k.tree.root == b.root && k.tree.dir == dir:
		return k.tree, nil
	case dir != "":
		return OpenTree(b.root, dir)
	case len(b.trees) == 0 && !b.host:
		return OpenTree(b.root, b.dir)
	}
	return nil, nil
}
