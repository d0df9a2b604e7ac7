package v1

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxPathLength = 1024

// The rule on FileSystemSpec.MountRoot repeats these two lists. A test holds them together.
var (
	// systemTrees may hold no mountRoot at any depth.
	systemTrees = []string{
		"/bin", "/boot", "/dev", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/opt/cni", "/ostree", "/proc",
		"/root", "/run", "/sbin", "/sys", "/sysroot", "/usr",
		"/var/cache", "/var/lib", "/var/lock", "/var/log", "/var/roothome", "/var/run", "/var/spool", "/var/usrlocal",
	}
	// systemParents may hold a mountRoot, but not be one.
	systemParents = []string{"/", "/opt", "/tmp", "/var", "/var/opt", "/var/tmp"}
)

// CheckMountRoot refuses a path that a mount must not cover. It looks only at the text,
// so call it again on the path with its links resolved.
func CheckMountRoot(root string) error {
	if err := checkAbsolute(root); err != nil {
		return err
	}
	const fix = "use a path like /mnt/lustre/scratch"
	root = path.Clean(root)
	if slices.Contains(systemParents, root) || slices.Contains(systemTrees, root) {
		return fmt.Errorf("%q is a system directory; %s", root, fix)
	}
	for _, tree := range systemTrees {
		if isWithin(root, tree) {
			return fmt.Errorf("%q is inside the system directory %s; %s", root, tree, fix)
		}
	}
	return nil
}

func checkAbsolute(p string) error {
	switch {
	case p == "":
		return errors.New("the path is missing; give one, like /mnt/lustre/scratch")
	case len(p) > maxPathLength:
		return fmt.Errorf("the path is longer than %d bytes; shorten it", maxPathLength)
	case hasInvisible(p) || strings.TrimSpace(p) != p:
		return fmt.Errorf("%q holds an invisible character, or starts or ends with a blank; type it again", p)
	case strings.Contains(p, "${") || strings.ContainsAny(p, "<>"):
		return fmt.Errorf("%q holds a placeholder; replace it with the real value", p)
	case !path.IsAbs(p):
		return fmt.Errorf("%q is not absolute; start it with '/'", p)
	case slices.Contains(strings.Split(p, "/"), ".."):
		return fmt.Errorf("%q holds '..', which may lead to %s; give the path without it", p, path.Clean(p))
	}
	return nil
}

func hasInvisible(s string) bool {
	return !utf8.ValidString(s) || strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) })
}

// RootsOverlap reports whether two paths are the same, or one is inside the other. It looks only at the text.
func RootsOverlap(a, b string) bool {
	a, b = path.Clean(a), path.Clean(b)
	return isWithin(a, b) || isWithin(b, a)
}

func isWithin(p, dir string) bool {
	rest, ok := strings.CutPrefix(p, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}
