package pack

import (
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/lustre-agent/lustre-agent/kmod"
	"github.com/lustre-agent/lustre-agent/kmod/internal/deb"
	"github.com/lustre-agent/lustre-agent/kmod/internal/rpm"
)

// Limits on one package.
const (
	maxUnpackedSize = 2 << 30
	maxUnpacked     = 20_000
)

// IsRPM reports whether a file starts as an RPM package does, or is named like one.
func IsRPM(file string) bool { return looksLike(file, rpm.Magic, ".rpm") }

// IsPackage reports whether a file starts as an RPM or a Debian package does, or is named like one.
func IsPackage(file string) bool { return IsRPM(file) || isDeb(file) }

func isDeb(file string) bool { return looksLike(file, deb.Magic, ".deb") }

func looksLike(file, magic, suffix string) bool {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return false
	}
	f, err := os.Open(file)
	if err != nil {
		return false
	}
	defer f.Close()
	start := make([]byte, len(magic))
	_, _ = io.ReadFull(f, start) // A short file does not match.
	return string(start) == magic || strings.HasSuffix(file, suffix)
}

// isNamedLikeBinaryPackage picks the packages in a directory.
func isNamedLikeBinaryPackage(file string) bool {
	return strings.HasSuffix(file, ".deb") || strings.HasSuffix(file, ".rpm") && !strings.HasSuffix(file, "src.rpm")
}

// Unpack writes the modules of an RPM or a Debian package under dir, at their paths in the package, and returns those files.
// After an error dir may hold a part: discard it.
func Unpack(file, dir string) (modules []string, err error) {
	return unpack(file, dir, kmod.IsModuleFile)
}

// UnpackKernel is [Unpack] for a kernel's package, with all that [kmod.ReadKernel] reads.
func UnpackKernel(file, dir string) error {
	_, err := unpack(file, dir, kmod.IsKernelFile)
	return err
}

func unpack(file, dir string, wanted func(name string) bool) (modules []string, err error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	walk := rpm.Walk
	if isDeb(file) {
		walk = deb.Walk
	}
	var total int64
	err = walk(f, func(name string, size int64, content io.Reader) error {
		name = path.Clean(strings.TrimLeft(name, "/"))
		if !wanted(name) {
			return nil
		}
		total += size
		switch {
		case !filepath.IsLocal(name):
			return fmt.Errorf("the path %.200q leads out of the package", name)
		case size > kmod.MaxModuleSize || total > maxUnpackedSize || len(modules) >= maxUnpacked:
			return fmt.Errorf("%.200q passes the limit of %d MiB a module, or of %d GiB or %d modules a package",
				name, kmod.MaxModuleSize>>20, maxUnpackedSize>>30, maxUnpacked)
		}
		modules = append(modules, filepath.Join(dir, name))
		return writeFile(filepath.Join(dir, name), content)
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return modules, nil
}
