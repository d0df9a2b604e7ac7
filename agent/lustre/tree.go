package lustre

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// tree is Lustre's files in the kernel. They move between sysfs, procfs and debugfs with each version, so all are tried.
type tree struct {
	// roots hold lustre/ and lnet/.
	roots []string
}

var hostTree = sync.OnceValue(func() tree {
	return tree{roots: []string{"/sys/fs", "/proc/fs", debugRoot(), "/proc/sys"}}
})

// debugRoot returns the way into debugfs. If the host has not mounted it, this process gets a mount that nobody else sees.
func debugRoot() string {
	const usual = "/sys/kernel/debug"
	var stat unix.Statfs_t
	if unix.Statfs(usual, &stat) == nil && stat.Type == unix.DEBUGFS_MAGIC {
		return usual
	}
	context, err := unix.Fsopen("debugfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return usual
	}
	defer func() { _ = unix.Close(context) }()
	if unix.FsconfigCreate(context) != nil {
		return usual
	}
	fd, err := unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return usual
	}
	return fmt.Sprintf("/proc/self/fd/%d", fd)
}

// readFile returns a device's file, such as osc/NAME/state, from the first root that has it.
func (t tree) readFile(name string) (string, error) {
	for _, root := range t.roots {
		if text, err := readKernelFile(root + "/lustre/" + name); !errors.Is(err, os.ErrNotExist) {
			return text, err
		}
	}
	return "", fmt.Errorf("%s: %w", name, os.ErrNotExist)
}

func (t tree) writeFile(name, value string) error {
	for _, root := range t.roots {
		if err := writeKernelFile(root+"/lustre/"+name, value); !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return fmt.Errorf("%s: %w", name, os.ErrNotExist)
}

// devices lists the devices of a type, such as osc, in order.
func (t tree) devices(deviceType string) []string {
	var names []string
	for _, root := range t.roots {
		entries, _ := os.ReadDir(root + "/lustre/" + deviceType)
		for _, entry := range entries {
			if entry.IsDir() {
				names = append(names, entry.Name())
			}
		}
		if len(names) > 0 {
			break
		}
	}
	slices.Sort(names)
	return names
}

// readKernelFile makes half the system calls that os.ReadFile does, which counts with thousands of targets.
func readKernelFile(path string) (string, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer func() { _ = unix.Close(fd) }()
	var text strings.Builder
	var chunk [4096]byte
	for text.Len() < 1<<20 {
		n, err := unix.Read(fd, chunk[:])
		if err != nil {
			return "", err
		} else if n == 0 {
			break
		}
		text.Write(chunk[:n])
	}
	return strings.TrimSpace(text.String()), nil
}

func writeKernelFile(path, value string) error {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_TRUNC|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	_, err = unix.Write(fd, []byte(value))
	return err
}
