package kmod

import (
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// Policy is what a kernel demands of the modules that it loads.
type Policy struct {
	// SignatureEnforced is module.sig_enforce.
	SignatureEnforced bool `json:"signatureEnforced"`
	// Lockdown is the mode "integrity" or "confidentiality", which also demand a trusted signature.
	Lockdown bool `json:"lockdown"`
	// LoadingDisabled is the sysctl kernel.modules_disabled.
	LoadingDisabled bool `json:"loadingDisabled"`
}

// ReadPolicy returns the running kernel's policy.
func ReadPolicy(root string) Policy {
	p := Policy{
		SignatureEnforced: kernelValue(root, "sys/module/module/parameters/sig_enforce") == "Y",
		LoadingDisabled:   kernelValue(root, "proc/sys/kernel/modules_disabled") == "1",
	}
	if modes := kernelValue(root, "sys/kernel/security/lockdown"); modes != "" {
		p.Lockdown = !strings.Contains(modes, "[none]")
	} else { // securityfs is not mounted.
		words := splitWords(kernelValue(root, "proc/cmdline"))
		p.Lockdown = slices.Contains(words, "lockdown=integrity") || slices.Contains(words, "lockdown=confidentiality")
	}
	return p
}

// Kernel is what is known of a kernel that modules should fit. What is not known is not checked.
// Make one with [NewKernel], [ReadKernel] or [RunningKernel], then set its fields as you need.
type Kernel struct {
	Release string
	// Arch is spelt as GOARCH is. It may be empty.
	Arch   string
	Policy Policy
	// Certificates are the keys that the kernel trusts, besides the one that signed its own modules.
	// If there are none, any signature passes.
	Certificates []*x509.Certificate
	// Thorough compares symbol versions even for modules that were built for this very release,
	// and for want of a symvers file gathers them from all of the kernel's own modules.
	Thorough bool

	// tree holds the kernel's own modules. It may be nil.
	tree *Tree
	// sample is one of them, which shows the kernel's build options. It may be nil.
	sample *Module
	// symvers returns all of the kernel's symbols, or nil.
	symvers func() kernelSymbols
	// gathered returns those that its own modules use or export.
	gathered func() kernelSymbols
	// running means that it is the kernel that runs, whose sysfs is under root.
	running bool
	root    string
}

// NewKernel describes a kernel of which only the release is known.
func NewKernel(release string) *Kernel {
	k := &Kernel{Release: release, symvers: func() kernelSymbols { return nil }}
	k.gathered = sync.OnceValue(k.gatherSymbols)
	for mark, arch := range map[string]string{"x86_64": "amd64", "amd64": "amd64", "aarch64": "arm64", "arm64": "arm64", "ppc64le": "ppc64le"} {
		if strings.Contains(release, mark) {
			k.Arch = arch
		}
	}
	return k
}

// ReadKernel describes a kernel that is installed under root, from its modules, its symvers file or both.
// If it is not installed there, only its release is known.
func ReadKernel(root, release string) (*Kernel, error) {
	return readKernel(root, release, path.Join("/lib/modules", release), path.Join("/usr/lib/modules", release))
}

// ReadKernelTree describes the kernel whose own modules are in dir, which is named after its release.
func ReadKernelTree(dir string) (*Kernel, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if _, err := os.ReadDir(dir); err != nil {
		return nil, err
	}
	parent, release := filepath.Split(dir)
	if !IsRelease(release) {
		return nil, fmt.Errorf("%s is not named after a kernel's release, as /lib/modules/RELEASE is", dir)
	}
	for _, usual := range []string{"/usr/lib/modules/", "/lib/modules/", "/usr/src/kernels/"} {
		if root, ok := strings.CutSuffix(parent, usual); ok {
			return ReadKernel(root, release)
		}
	}
	return readKernel(parent, release, release)
}

// UseSymvers takes the kernel's symbols from a Module.symvers file, which may be compressed.
func (k *Kernel) UseSymvers(file string) error {
	text, err := readText(file)
	if err != nil {
		return err
	}
	symbols := parseSymvers(text)
	if len(symbols) == 0 {
		return fmt.Errorf("%s lists no symbols; give the kernel's Module.symvers or symvers.gz", file)
	}
	k.symvers = func() kernelSymbols { return symbols }
	return nil
}

// readKernel takes the first of dirs that exists for the kernel's tree.
func readKernel(root, release string, dirs ...string) (*Kernel, error) {
	k := NewKernel(release)
	places := []string{
		"/boot/symvers-" + release + ".gz", "/boot/symvers-" + release + ".xz",
		"/usr/src/kernels/" + release + "/Module.symvers", "/usr/src/linux-headers-" + release + "/Module.symvers",
	}
	for _, dir := range dirs {
		if !isDirWithin(root, dir) {
			continue
		}
		var err error
		if k.tree, err = OpenTree(root, dir); err != nil {
			return nil, err
		}
		places = append(places, dir+"/symvers.gz", dir+"/symvers.xz", dir+"/Module.symvers", dir+"/build/Module.symvers")
		if k.sample = k.tree.sample(release); k.sample != nil {
			k.Arch = k.sample.Arch
		}
		break
	}
	k.symvers = sync.OnceValue(func() kernelSymbols {
		for _, place := range places {
			if text, err := readWithin(root, place); err == nil {
				if symbols := parseSymvers(text); len(symbols) > 0 {
					return symbols
				}
			}
		}
		return nil
	})
	return k, nil
}

// RunningRelease returns what "uname -r" would.
func RunningRelease(root string) (string, error) {
	release := kernelValue(root, "proc/sys/kernel/osrelease")
	if release == "" {
		return "", errors.New("cannot read " + path.Join("/", root, "proc/sys/kernel/osrelease"))
	}
	return release, nil
}

// RunningKernel describes the kernel that runs, with its policy. Where Lustre depends on a module that is loaded from
// elsewhere than the kernel's tree, such as a vendor's RDMA stack, that module is taken as it is.
func RunningKernel(root string) (*Kernel, error) {
	release, err := RunningRelease(root)
	if err != nil {
		return nil, err
	}
	k, err := ReadKernel(root, release)
	if err != nil {
		return nil, fmt.Errorf("read the modules of kernel %s: %w", release, err)
	}
	k.Arch, k.Policy = runtime.GOARCH, ReadPolicy(root)
	k.running = true
	k.root = root
	return k, nil
}

// sample returns a module that was built with the kernel, a small one if it can.
func (t *Tree) sample(release string) *Module {
	const attempts = 4
	names := []string{"dummy", "veth", "configfs", "sunrpc"}
	names = slices.DeleteFunc(names, func(name string) bool { return !t.Has(name) })
	for name, file := range t.files {
		if len(names) >= attempts {
			break
		}
		if strings.HasPrefix(file, "kernel/") && !IsLustre(name) {
			names = append(names, name)
		}
	}
	for _, name := range names {
		if m, err := t.Open(name); err == nil && m.InTree && m.Kernel() == release {
			return m
		}
	}
	return nil
}

func (k *Kernel) gatherSymbols() kernelSymbols {
	symbols := kernelSymbols{}
	if k.sample == nil {
		return symbols
	}
	modules := []*Module{k.sample}
	if k.Thorough {
		modules, _ = k.tree.Index() // A damaged module only leaves less known.
	}
	for _, m := range modules {
		if m.InTree && m.Kernel() == k.Release {
			for name, crc := range m.Needs {
				symbols[name] = kernelSymbol{crc: crc}
			}
		}
	}
	return symbols
}
