package mount

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/lustre-agent/lustre-agent/agent/host"
)

// A monitoring agent's container often has the host's whole root, as at /rootfs. Under containerd that is a private copy
// of each mount that was there when the container started. Such a root copy keeps the superblock alive, and an unmount on
// the host does not reach it. It is a user of the file system only while something is open in it.

// rootViews returns the paths at which a container's table shows the host's root.
func rootViews(hostTable, table Table) []string {
	hostRoot, _ := hostTable.At("/")
	var paths []string
	for _, entry := range table {
		if entry.Path != "/" && entry.Device == hostRoot.Device && entry.Root == hostRoot.Root {
			paths = append(paths, entry.Path)
		}
	}
	return paths
}

// splitRootCopies sorts the binds in a container's table into those that were asked for, and the root copies of our mount.
// A root copy of one of the host's binds is neither: the host's bind counts, and the copy goes when its directory does.
func splitRootCopies(ours Entry, hostTable, table Table) (asked, copies []Entry) {
	views := rootViews(hostTable, table)
	hostBinds := bindsOf(ours, hostTable, hostTable)
	for _, bind := range bindsOf(ours, hostTable, table) {
		isCopyOf := func(original Entry) bool {
			return slices.ContainsFunc(views, func(view string) bool { return bind.Path == view+original.Path })
		}
		switch {
		case isCopyOf(ours):
			copies = append(copies, bind)
		case !slices.ContainsFunc(hostBinds, isCopyOf):
			asked = append(asked, bind)
		}
	}
	return asked, copies
}

// unmountRootCopies does for root copies what propagation does for others. It returns EBUSY if one is in use.
func unmountRootCopies(ours Entry, hostTable Table) error {
	namespaces := newNamespaces(ours, hostTable)
	for _, process := range host.Processes() {
		use, first := namespaces.of(process)
		if !first {
			continue
		}
		for _, entry := range use.rootCopies {
			// The container may have ended meanwhile.
			if err := unmountIn(process, entry.Path); err != nil && !errors.Is(err, os.ErrNotExist) {
				return fmt.Errorf("unmount the copy that process %d has at %s: %w", process, entry.Path, err)
			}
		}
	}
	return nil
}

// unmountIn unmounts in another process's mount namespace, and never forces.
func unmountIn(process host.Process, path string) error {
	namespace, err := os.Open(process.Path("ns/mnt"))
	if err != nil {
		return err
	}
	defer namespace.Close()
	root, err := os.OpenFile(process.Path("root"), unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer root.Close()
	result := make(chan error)
	go func() {
		// The thread is never unlocked, so it ends with this goroutine and nothing else runs in the container's namespace.
		runtime.LockOSThread()
		err := enter(namespace, root)
		if err == nil {
			err = unix.Unmount(path, unix.UMOUNT_NOFOLLOW)
		}
		result <- err
	}()
	return <-result
}

// enter gives the calling thread a process's namespace and its root, from which the paths in its mount table start.
func enter(namespace, root *os.File) error {
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNS); err != nil {
		return err
	}
	if err := root.Chdir(); err != nil {
		return err
	}
	return unix.Chroot(".")
}
