// Package pack makes bundles of a Lustre client's modules from module trees and packages, and signs modules in place.
package pack

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lustre-agent/lustre-agent/kmod"
)

// Options say what goes into a bundle.
type Options struct {
	// Inputs are directories, module files, and RPM or Debian packages. Directories are searched for the other two.
	Inputs []string
	// Kernels are the releases to pack for; by default, all that the modules were built for.
	// A release that has no build of its own gets one that is proved to fit it.
	Kernels []string
	// Root is where the kernels are installed, if they are. The modules are checked against them.
	Root string
	// Signer, if set, signs every module.
	Signer *kmod.Signer
}

// Tree describes a bundle's modules for one kernel.
type Tree struct {
	Kernel  string   `json:"kernel"`
	Arch    string   `json:"arch"`
	Version string   `json:"version"`
	Modules []string `json:"modules"`
	// LeftOut are the inputs' other modules for the kernel, such as a server's. The kernel's own are not listed.
	LeftOut []string `json:"leftOut,omitempty"`
	// Notes say what could not be checked, which drivers do not fit, and whether the modules are larger than they need be.
	Notes []string `json:"notes"`
}

// Bundle adds a tree for each kernel to the bundle in dir, in place of any that it had for that kernel.
// It changes nothing there unless every tree is a whole client that fits its kernel.
// If one is not, the error is a [*kmod.Problem].
func Bundle(dir string, options Options) ([]Tree, error) {
	scratch, err := scratchBeside(dir)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	inv, err := collect(options.Inputs, filepath.Join(scratch, "inputs"))
	if err != nil {
		return nil, err
	}
	clients, err := inv.clients()
	if err != nil {
		return nil, err
	}
	built := slices.SortedFunc(maps.Keys(clients), kmod.CompareReleases)
	if len(built) == 0 {
		return nil, &kmod.Problem{
			Reason: kmod.NoModulesForKernel, Message: "none of Lustre's modules is in " + strings.Join(options.Inputs, ", "),
			Fix: "give the package or the directory that holds lustre.ko",
		}
	}
	releases := built
	if len(options.Kernels) > 0 {
		releases = slices.Compact(slices.SortedFunc(slices.Values(options.Kernels), kmod.CompareReleases))
	}
	var trees []Tree
	for _, release := range releases {
		if !kmod.IsRelease(release) {
			return nil, fmt.Errorf("%q is not a kernel's release; write it as \"uname -r\" prints it", release)
		}
		candidates := built
		if clients[release] != nil {
			candidates = []string{release}
		}
		var tree Tree
		for _, candidate := range slices.Backward(candidates) {
			if tree, err = writeTree(filepath.Join(scratch, "new", release), release, clients[candidate], options); err == nil {
				tree.LeftOut = inv.leftOut(clients[candidate])
				break
			}
		}
		if err != nil {
			return nil, err
		}
		trees = append(trees, tree)
	}
	return trees, install(scratch, filepath.Join(dir, kmod.BundleTrees), releases)
}

// scratchBeside makes a directory on the file system that dir is or will be on, so that a rename can end the work.
func scratchBeside(dir string) (string, error) {
	for {
		scratch, err := os.MkdirTemp(dir, ".pack-")
		if parent := filepath.Dir(dir); errors.Is(err, os.ErrNotExist) && parent != dir {
			dir = parent
			continue
		}
		return scratch, err
	}
}

func install(scratch, parent string, releases []string) error {
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return err
	}
	for _, release := range releases {
		tree, old := filepath.Join(parent, release), filepath.Join(scratch, "old-"+release)
		if _, err := os.Lstat(tree); err == nil {
			if _, err := os.Stat(filepath.Join(tree, kmod.ManifestName)); err != nil {
				return fmt.Errorf("%s exists and was not made by pack; move it away or choose another directory", tree)
			}
			if err := os.Rename(tree, old); err != nil {
				return err
			}
		}
		if err := os.Rename(filepath.Join(scratch, "new", release), tree); err != nil {
			_ = os.Rename(old, tree) // There may have been none.
			return err
		}
	}
	return nil
}

// fileOf is a module's path within a tree. The recipes install a tree's extra/ as it is.
func fileOf(m *kmod.Module) string {
	suffix := map[string]string{"xz": ".xz", "zstd": ".zst", "gzip": ".gz"}[m.Compression]
	return "extra/lustre/" + m.Name + ".ko" + suffix
}

func writeTree(dir, release string, modules []*kmod.Module, options Options) (Tree, error) {
	if err := os.RemoveAll(dir); err != nil {
		return Tree{}, err
	}
	tree := Tree{Kernel: release, Arch: modules[0].Arch, Notes: []string{}}
	var drivers []string
	var debugSize int64
	for _, m := range modules {
		if m.Name != kmod.UsualName(kmod.NameOf(m.Path)) {
			return Tree{}, fmt.Errorf("%s holds the module %.80q; give the file its module's name", m.Path, m.Name)
		}
		data, err := os.ReadFile(m.Path)
		if err == nil && options.Signer != nil {
			data, err = options.Signer.Sign(data)
		}
		if err == nil {
			err = writeFile(filepath.Join(dir, fileOf(m)), bytes.NewReader(data))
		}
		if err != nil {
			return Tree{}, err
		}
		debugSize += m.DebugSize
		tree.Modules = append(tree.Modules, m.Name)
		if strings.HasSuffix(m.Name, "lnd") {
			drivers = append(drivers, m.Name)
		}
	}

	kernel, err := kmod.ReadKernel(options.Root, release)
	if err != nil {
		return Tree{}, err
	}
	if kernel.Thorough = true; kernel.Arch == "" {
		kernel.Arch = tree.Arch
	}
	bundle, err := kmod.OpenBundle("", dir, "the inputs")
	if err != nil {
		return Tree{}, err
	}
	client, err := kernel.FindClient(bundle, drivers, nil)
	if err != nil {
		problem := *kmod.AsProblem(err)
		problem.Message = strings.ReplaceAll(problem.Message, dir, "the inputs for kernel "+release)
		return Tree{}, &problem
	}
	tree.Version = client.Version
	for _, note := range client.Unchecked {
		tree.Notes = append(tree.Notes, "not checked: "+note)
	}
	for _, driver := range slices.Sorted(maps.Keys(client.DriverProblems)) {
		tree.Notes = append(tree.Notes, driver+" will not load: "+client.DriverProblems[driver].Message)
	}
	if len(drivers) == 0 {
		tree.Notes = append(tree.Notes, "there is no network driver, such as ksocklnd")
	}
	if mebibytes := debugSize >> 20; mebibytes > 0 {
		tree.Notes = append(tree.Notes, fmt.Sprintf(
			"the modules hold %d MiB of debug data, which every node fetches; strip --strip-debug removes it, and any signature too", mebibytes))
	}
	if err := writeDependencies(dir, release, modules, slices.Concat(client.Network, client.FileSystem)); err != nil {
		return Tree{}, err
	}
	return tree, kmod.WriteManifest(dir)
}
