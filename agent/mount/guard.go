package mount

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lustre-agent/lustre-agent/agent/isolate"
)

// flagImmutable is FS_IMMUTABLE_FL of linux/fs.h.
const flagImmutable = 0x10

var (
	guardCall   = isolate.Register("guard", guard)
	releaseCall = isolate.Register("release", release)
)

// Guard makes the bare directory and sets it immutable, so that nothing is written under a missing mount.
// It refuses a directory that holds files, which a mount would hide from whoever uses them.
// It returns false if the file system beneath has no immutable flag.
func (m Mounts) Guard(ctx context.Context, path string) (immutable bool, err error) {
	return guardCall.Do(ctx, m.Pool, path, path)
}

// Release puts a place back as Locate found it before Guard. It removes only empty directories.
func (m Mounts) Release(ctx context.Context, found Place) error {
	_, err := releaseCall.Do(ctx, m.Pool, found.Path, found)
	return err
}

// checkBare makes sure that path itself, and no mount or link, is what gets changed.
func checkBare(path string) error {
	table, err := childTable()
	if err != nil {
		return err
	}
	if entry, mounted := table.At(path); mounted {
		return fmt.Errorf("%s is mounted at %s: %w", entry.Source, path, unix.EBUSY)
	}
	return checkUnmoved(path, table)
}

func guard(path string) (bool, error) {
	if err := checkBare(path); err != nil {
		return false, err
	}
	unix.Umask(0o022)
	if err := os.MkdirAll(path, 0o755); err != nil {
		return false, err
	}
	dir, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer func() { _ = dir.Close() }()
	if names, _ := dir.Readdirnames(3); len(names) > 0 {
		slices.Sort(names)
		return false, fmt.Errorf("%s holds files that a mount would hide, such as %s", path, strings.Join(names, ", "))
	}
	orderShutdown(path)
	err = setImmutable(path, true)
	if lacksFlags(err) {
		return false, nil
	}
	return err == nil, err
}

func release(found Place) (none, error) {
	if err := checkBare(found.Path); err != nil {
		return none{}, err
	}
	forgetShutdownOrder(found.Path)
	if !found.Immutable {
		if err := setImmutable(found.Path, false); err != nil && !lacksFlags(err) && !errors.Is(err, os.ErrNotExist) {
			return none{}, err
		}
	}
	for dir := found.Path; found.Missing != "" && Within(dir, found.Missing); dir = filepath.Dir(dir) {
		if err := unix.Rmdir(dir); err != nil && !errors.Is(err, os.ErrNotExist) {
			break
		}
	}
	return none{}, nil
}

func lacksFlags(err error) bool {
	return errors.Is(err, unix.ENOTTY) || errors.Is(err, unix.EOPNOTSUPP)
}

func withDirectory(path string, use func(fd int) error) error {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	return use(fd)
}

func fileFlags(path string) (flags uint32, err error) {
	err = withDirectory(path, func(fd int) (err error) {
		flags, err = unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
		return err
	})
	return flags, err
}

func setImmutable(path string, on bool) error {
	err := withDirectory(path, func(fd int) error {
		var fs unix.Statfs_t
		// Someone may have mounted here a moment ago, and an immutable Lustre root would stop every client.
		if err := unix.Fstatfs(fd, &fs); err != nil || fs.Type == lustreMagic {
			return errors.Join(err, unix.EBUSY)
		}
		flags, err := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
		if err != nil || (flags&flagImmutable != 0) == on {
			return err
		}
		return unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, int(flags^flagImmutable))
	})
	if err != nil {
		return fmt.Errorf("change the immutable flag of %s: %w", path, err)
	}
	return nil
}

// lustreMagic is LL_SUPER_MAGIC.
const lustreMagic = 0x0BD00BD0
