package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var kernelPackage = regexp.MustCompile(`(?m)^linux-image-(6\.1\.0-(\d+)-cloud-amd64)$`)

// Kernels lists the releases of Debian's 6.1 cloud kernel that the archive offers, newest first.
func Kernels() ([]string, error) {
	dir, err := cached("kernels", func(dir string) error {
		names, err := apt(dir, "apt-cache", "pkgnames", "linux-image-6.1.0-")
		if err != nil {
			return err
		}
		found := kernelPackage.FindAllStringSubmatch(names, -1)
		if len(found) == 0 {
			return fmt.Errorf("the archive offers no package like %s", kernelPackage)
		}
		abi := func(match []string) int { n, _ := strconv.Atoi(match[2]); return n }
		slices.SortFunc(found, func(a, b []string) int { return abi(b) - abi(a) })
		var list strings.Builder
		for _, match := range found {
			fmt.Fprintln(&list, match[1])
		}
		return os.WriteFile(filepath.Join(dir, "list"), []byte(list.String()), 0o644)
	})
	if err != nil {
		return nil, err
	}
	list, err := os.ReadFile(filepath.Join(dir, "list"))
	return strings.Fields(string(list)), err
}

// DefaultKernel is the release that LUSTRE_DIST was built for, and without that the first of [Kernels].
func DefaultKernel() (string, error) {
	if os.Getenv("LUSTRE_DIST") != "" {
		trees, err := LustreTrees()
		if err != nil {
			return "", err
		}
		return trees[0].Kernel, nil
	}
	releases, err := Kernels()
	if err != nil {
		return "", err
	}
	return releases[0], nil
}

// KernelDir returns the unpacked package of a kernel, with boot/ and lib/modules/RELEASE. Do not write there.
func KernelDir(release string) (string, error) {
	return cached("kernel-"+release, func(dir string) error {
		if err := unpackPackages(dir, "linux-image-"+release); err != nil {
			return err
		}
		if _, err := os.Stat(filepath.Join(dir, "lib")); err != nil {
			if err := os.Symlink("usr/lib", filepath.Join(dir, "lib")); err != nil {
				return err
			}
		}
		return runAll([]string{"depmod", "-b", dir, release})
	})
}

// KernelHeaders returns the directory that `make -C` needs to build modules for a 6.1 release of [Kernels].
func KernelHeaders(release string) (string, error) {
	headers := "usr/src/linux-headers-" + release
	dir, err := cached("headers-"+release, func(dir string) error {
		common := "linux-headers-" + strings.TrimSuffix(release, "-cloud-amd64") + "-common"
		if err := unpackPackages(dir, "linux-headers-"+release, common, "linux-kbuild-6.1"); err != nil {
			return err
		}
		// Debian's Makefile names the common headers by their installed path.
		include := "include $(dir $(lastword $(MAKEFILE_LIST)))../" + common + "/Makefile\n"
		return os.WriteFile(filepath.Join(dir, headers, "Makefile"), []byte(include), 0o644)
	})
	return filepath.Join(dir, headers), err
}
