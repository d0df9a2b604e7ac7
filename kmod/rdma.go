package kmod

import (
	"os"
	"path/filepath"
)

// From Lustre 2.16 on, an RDMA driver that is built for the kernel's own RDMA stack is in in-kernel-ko2iblnd.ko.
// A link gives it the usual name, but some packages make that only as they are installed.
// In 2.16 the module itself has the long name too, so that is how the kernel knows it.
const (
	rdmaDriver         = "ko2iblnd"
	inKernelRDMADriver = "in_kernel_ko2iblnd"
)

// UsualName returns the name by which this package knows a module: ko2iblnd for in_kernel_ko2iblnd, and any other as it is.
func UsualName(name string) string {
	if name == inKernelRDMADriver {
		return rdmaDriver
	}
	return name
}

// loadedName returns the name by which the running kernel knows a module.
func loadedName(root, name string) string {
	if name == rdmaDriver {
		if _, err := os.Stat(filepath.Join("/", root, "sys/module", inKernelRDMADriver)); err == nil {
			return inKernelRDMADriver
		}
	}
	return canonical(name)
}

// linkRDMADriver does what the packages' link would, unless a driver of the usual name ranks as high.
func (t *Tree) linkRDMADriver() {
	file := t.files[inKernelRDMADriver]
	if file == "" {
		return
	}
	delete(t.files, inKernelRDMADriver)
	if usual := t.files[rdmaDriver]; usual == "" || !t.exists(usual) || precedence(file) < precedence(usual) {
		t.files[rdmaDriver] = file
	}
}
