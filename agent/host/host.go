// Package host finds the node's root and its basic facts, lists its processes, and tells when it changes.
package host

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// The agent's directories on the host. RunDir is emptied by a reboot.
const (
	StateDir = "/var/lib/lustre-agent"
	RunDir   = "/run/lustre-agent"
)

// View is the way from this process to the host.
type View struct {
	// Root is the host's root directory.
	Root string
	// MountNamespace is the host's, or empty if this process is in it already.
	MountNamespace string
	MountTable     string
}

// Find returns the view of the host, which is wherever process 1 lives.
// A pod therefore needs hostPID and no host mounts, and so keeps no Lustre mount alive by itself.
func Find() (View, error) {
	if os.Geteuid() != 0 {
		return View{}, errors.New("this needs root; to try the agent without it, use --simulate")
	}
	theirs, err := os.Readlink("/proc/1/ns/mnt")
	if err != nil {
		return View{}, fmt.Errorf("look at the host's process 1: %w; run privileged", err)
	}
	if os.Getpid() == 1 {
		return View{}, errors.New("the agent is process 1 of a container and cannot see the host; set hostPID: true")
	}
	if ours, _ := os.Readlink("/proc/self/ns/mnt"); ours == theirs {
		return View{Root: "/", MountTable: "/proc/self/mountinfo"}, nil
	}
	return View{Root: "/proc/1/root", MountNamespace: "/proc/1/ns/mnt", MountTable: "/proc/1/mountinfo"}, nil
}

// Facts hold until the next boot.
type Facts struct {
	BootID      string
	Kernel      string
	CPUs        int
	MemoryBytes uint64
	// SELinuxContext is the label that lets containers use a mount. It is empty unless an SELinux policy is loaded.
	SELinuxContext string
}

// Facts reads the host's facts.
func (v View) Facts() Facts {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info)
	return Facts{
		BootID:         readText("/proc/sys/kernel/random/boot_id"),
		Kernel:         readText("/proc/sys/kernel/osrelease"),
		CPUs:           onlineCPUs(readText("/proc/stat")),
		MemoryBytes:    info.Totalram * uint64(info.Unit),
		SELinuxContext: v.mountContext(),
	}
}

// onlineCPUs counts the host's processors in the text of /proc/stat, which has a line for their sum and then one for each.
// This process's own share may be smaller, and change from one start to the next.
func onlineCPUs(stat string) int { return strings.Count(stat, "\ncpu") }

// readText returns a small file's text, or "" if it cannot be read.
func readText(path string) string {
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}
