package kmod

import (
	"cmp"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

// InstalledKernels returns the releases of the kernels under root, oldest first. A directory in /lib/modules that only
// a package of modules has made or left behind does not count.
func InstalledKernels(root string) []string {
	return slices.DeleteFunc(HostBundle(root).Kernels(), func(release string) bool {
		return !slices.ContainsFunc([]string{
			path.Join("/boot", "vmlinuz-"+release),
			path.Join("/usr/lib/modules", release, "vmlinuz"),
			path.Join("/usr/lib/modules", release, "modules.builtin"),
			path.Join("/lib/modules", release, "modules.builtin"),
		}, func(file string) bool {
			where, err := within(root, file)
			if err == nil {
				_, err = os.Stat(where)
			}
			return err == nil
		})
	})
}

// IsKernelFile reports whether [ReadKernel] may want a file, by its path from the root of a system, with no leading slash.
func IsKernelFile(file string) bool {
	dir, name := path.Split(file)
	if strings.HasPrefix(name, "symvers") || name == "Module.symvers" {
		return true
	}
	inTree := strings.HasPrefix(strings.TrimPrefix(dir, "usr/"), "lib/modules/")
	return inTree && (IsModuleFile(name) || strings.HasPrefix(name, "modules."))
}

// CompareReleases orders two kernel releases as rpm would: runs of digits count as numbers.
func CompareReleases(a, b string) int {
	for a != "" && b != "" {
		var x, y string
		x, a = cutRun(a)
		y, b = cutRun(b)
		order := strings.Compare(x, y)
		switch {
		case isDigit(x[0]) && isDigit(y[0]):
			x, y = strings.TrimLeft(x, "0"), strings.TrimLeft(y, "0")
			order = cmp.Or(cmp.Compare(len(x), len(y)), strings.Compare(x, y))
		case isDigit(x[0]):
			order = 1
		case isDigit(y[0]):
			order = -1
		}
		if order != 0 {
			return order
		}
	}
	return cmp.Compare(len(a), len(b))
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// cutRun splits off a run of digits or of letters, or one other character.
func cutRun(s string) (run, rest string) {
	isLetter := func(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }
	n := 1
	for n < len(s) && (isDigit(s[0]) && isDigit(s[n]) || isLetter(s[0]) && isLetter(s[n])) {
		n++
	}
	return s[:n], s[n:]
}

var releasePattern = regexp.MustCompile(`^[0-9]+\.[0-9]+[0-9A-Za-z._+~-]{0,61}$`)

// IsRelease reports whether s is spelt as a kernel's release is, and so is safe as the name of a directory.
func IsRelease(s string) bool { return releasePattern.MatchString(s) }
