package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/lustre-agent/lustre-agent/kmod"
	"github.com/lustre-agent/lustre-agent/kmod/oci"
	"github.com/lustre-agent/lustre-agent/kmod/pack"
)

// comingKernel is the kernel that preflight asks about.
type comingKernel struct {
	release string
	// root has its files, as under a system's root directory. It is empty if only the release is known.
	root string
}

// fetchKernel gathers a kernel's files: from one directory, or from packages or an image, which it unpacks into scratch.
func fetchKernel(ctx context.Context, registry oci.Client, release string, sources []string, arch, scratch string) (comingKernel, error) {
	kernel := comingKernel{release: release}
	for _, source := range sources {
		kernel.root = scratch
		info, err := os.Stat(source)
		switch {
		case err == nil && info.IsDir() && len(sources) == 1:
			kernel.root = source
		case pack.IsPackage(source):
			err = pack.UnpackKernel(source, scratch)
		case err == nil:
			err = fmt.Errorf("%s is no RPM or Debian package; give those, an image, or one directory alone", source)
		default:
			ref, notAnImage := oci.ParseReference(source, release)
			if notAnImage != nil || strings.HasPrefix(source, ".") {
				break // It was meant as a path, and err says what is wrong with that.
			}
			if err = registry.PullKernel(ctx, ref, arch, scratch); err != nil {
				return kernel, fmt.Errorf("--kernel-from: pull %s: %w", ref, err)
			}
		}
		if err != nil {
			return kernel, usageError("--kernel-from: %w", err)
		}
	}
	if kernel.root == "" {
		return kernel, nil
	}
	err := kernel.chooseRelease()
	return kernel, err
}

func (k *comingKernel) chooseRelease() error {
	releases := kmod.InstalledKernels(k.root)
	switch {
	case len(releases) == 0:
		return usageError("--kernel-from holds no kernel; give the Driver Toolkit's image, or the kernel's core and modules packages")
	case k.release == "" && len(releases) == 1:
		k.release = releases[0]
	case !slices.Contains(releases, k.release):
		return usageError("--kernel-from holds %s; name one with --kernel", strings.Join(releases, " and "))
	}
	return nil
}

// read returns what is known of the kernel, for the nodes of one architecture.
func (k comingKernel) read(arch string) (*kmod.Kernel, error) {
	if k.root == "" {
		kernel := kmod.NewKernel(k.release)
		kernel.Arch = arch
		return kernel, nil
	}
	kernel, err := kmod.ReadKernel(k.root, k.release)
	if err != nil {
		return nil, err
	}
	if kernel.Arch != "" && kernel.Arch != arch {
		return nil, fmt.Errorf("that kernel is for %s, and the node is %s; choose the nodes with --selector", kernel.Arch, arch)
	}
	kernel.Thorough = true
	return kernel, nil
}
