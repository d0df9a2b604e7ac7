// Package beneath opens directories inside a mount that tenants can write.
//
// It goes one name at a time from descriptor to descriptor, so no symbolic link, ".." or rename can lead
// it out of the mount. It needs no system call newer than the oldest supported node has (4.14).
// Every function may wait for a server: call them only in a child of [isolate].
package beneath

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Mount is a mount that is expected on the host.
type Mount struct {
	// Path has no symbolic link in it.
	Path string `json:"path"`
	// Type is the file system's type. A bare mount point has another. The type nfs stands for nfs4 too.
	Type string `json:"type"`
}

// Dir is an open directory. It pins the directory but gives no right to read it.
type Dir struct {
	FD int
	// Path is for messages only.
	Path    string
	mountID int
}

// Open opens the root of the mount, and returns its line of the mount table.
func (m Mount) Open() (Dir, *mountinfo.Info, error) {
	root, err := OpenPath(m.Path)
	if err != nil {
		return Dir{}, nil, err
	}
	info, err := root.MountInfo()
	if err == nil && (!m.hasType(info.FSType) || info.Mountpoint != m.Path) {
		err = fmt.Errorf("no %s file system is mounted at %s", m.Type, m.Path)
	}
	if err != nil {
		root.Close()
		return Dir{}, nil, err
	}
	return root, info, nil
}

func (m Mount) hasType(found string) bool {
	return found == m.Type || m.Type == "nfs" && found == "nfs4"
}

// OpenPath opens a directory by a path that only root controls. Its last name may not be a link.
func OpenPath(path string) (Dir, error) {
	return open(unix.AT_FDCWD, path, path, directly)
}

func directly(lookUp func() error) error { return lookUp() }

func open(at int, name, shown string, as func(func() error) error) (Dir, error) {
	var fd int
	err := as(func() (err error) {
		fd, err = unix.Openat(at, name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		return err
	})
	if err != nil {
		if errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
			if _, linkErr := unix.Readlinkat(at, name, make([]byte, 1)); linkErr == nil {
				return Dir{}, fmt.Errorf("%s is a symbolic link, which is never followed: %w", shown, unix.ENOTDIR)
			}
		}
		return Dir{}, &os.PathError{Op: "open", Path: shown, Err: err}
	}
	dir := Dir{FD: fd, Path: shown}
	if dir.mountID, err = mountID(fd); err != nil {
		dir.Close()
		return Dir{}, fmt.Errorf("find the mount of %s: %w", shown, err)
	}
	return dir, nil
}

// Child opens one entry of d. It refuses a link (ENOTDIR) and another mount (EXDEV).
func (d Dir) Child(name string) (Dir, error) { return d.ChildAs(name, directly) }

// ChildAs is [Dir.Child] with the look-up, and nothing else, run through as, which may change the thread's identity.
func (d Dir) ChildAs(name string, as func(lookUp func() error) error) (Dir, error) {
	if name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
		return Dir{}, fmt.Errorf("%q is not the name of an entry of %s: %w", name, d.Path, unix.EINVAL)
	}
	child, err := open(d.FD, name, path.Join(d.Path, name), as)
	if err == nil && !child.SameMount(d) {
		child.Close()
		return Dir{}, fmt.Errorf("%s is another mount, which is never entered: %w", child.Path, unix.EXDEV)
	}
	return child, err
}

// Walk opens a path below d, taking each step with step, such as [Dir.Child]. An empty path gives d again,
// as a descriptor of its own.
func (d Dir) Walk(relative string, step func(Dir, string) (Dir, error)) (Dir, error) {
	at := d
	var err error
	if at.FD, err = unix.FcntlInt(uintptr(d.FD), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return Dir{}, &os.PathError{Op: "dup", Path: d.Path, Err: err}
	}
	if relative == "" {
		return at, nil
	}
	for name := range strings.SplitSeq(relative, "/") {
		next, err := step(at, name)
		at.Close()
		if err != nil {
			return Dir{}, err
		}
		at = next
	}
	return at, nil
}

// Link is a path that leads to this very directory, whatever has become of its name.
func (d Dir) Link() string { return "/proc/thread-self/fd/" + strconv.Itoa(d.FD) }

// MountID returns the mount table's ID of the mount that d is on.
func (d Dir) MountID() int { return d.mountID }

// SameMount reports whether two directories are on one mount. Device numbers cannot tell: binds share them.
func (d Dir) SameMount(other Dir) bool { return d.mountID == other.mountID }

// MountInfo returns the mount table's line for the mount that d is on.
func (d Dir) MountInfo() (*mountinfo.Info, error) {
	table, err := os.Open("/proc/thread-self/mountinfo")
	if err != nil {
		return nil, fmt.Errorf("read the mount table: %w", err)
	}
	defer func() { _ = table.Close() }()
	found, err := findMount(table, d.mountID)
	if err != nil {
		return nil, fmt.Errorf("read the mount table: %w", err)
	}
	if found == nil {
		return nil, fmt.Errorf("%s has just been unmounted", d.Path)
	}
	return found, nil
}

// findMount returns nil if the table has no such mount. It parses only that mount's line, since it runs for each pod
// and a busy node has thousands of others.
func findMount(table io.Reader, id int) (*mountinfo.Info, error) {
	prefix := []byte(strconv.Itoa(id) + " ")
	lines := bufio.NewScanner(table)
	for lines.Scan() {
		if !bytes.HasPrefix(lines.Bytes(), prefix) {
			continue
		}
		found, err := mountinfo.GetMountsFromReader(bytes.NewReader(lines.Bytes()), nil)
		if err != nil {
			return nil, err
		}
		return found[0], nil
	}
	return nil, lines.Err()
}

// Close releases the descriptor.
func (d Dir) Close() { _ = unix.Close(d.FD) }

func mountID(fd int) (int, error) {
	info, err := os.ReadFile("/proc/thread-self/fdinfo/" + strconv.Itoa(fd))
	if err != nil {
		return 0, err
	}
	for line := range bytes.Lines(info) {
		if value, found := bytes.CutPrefix(line, []byte("mnt_id:")); found {
			return strconv.Atoi(string(bytes.TrimSpace(value)))
		}
	}
	return 0, errors.New("the kernel's fdinfo has no mnt_id")
}
