// Package bind makes and removes the bind mounts that give a pod its view of a host mount.
package bind

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/lustre-agent/lustre-agent/agent/csi/beneath"
	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/agent/mountopt"
)

// Request is one bind.
type Request struct {
	From         beneath.Mount `json:"from"`
	Subdirectory string        `json:"subdirectory,omitempty"`
	// Target is made if it is missing. Its parent must exist.
	Target string `json:"target"`
	// ReadOnly is set on the bind, where a container runtime can clear it again.
	ReadOnly bool `json:"readOnly,omitempty"`
	// ReadOnlySource demands that From was mounted read-only, which holds for every bind of it.
	ReadOnlySource bool `json:"readOnlySource,omitempty"`
	// LabelsAreSafe says that the container runtime relabels nothing, so From may be a mount that takes SELinux labels.
	LabelsAreSafe bool `json:"labelsAreSafe,omitempty"`
}

var (
	// Make binds, unless the target is a mount already.
	Make = isolate.Register("bind", func(r Request) (struct{}, error) { return struct{}{}, bind(r) })
	// Remove detaches whatever is mounted on a target, and removes the directory.
	// It asks no server, but the kernel makes the last user of a file system wait for them, after the name has gone.
	Remove = isolate.Register("unbind", func(target string) (struct{}, error) { return struct{}{}, unbind(target) })
	// Missing returns those of the targets that are not mounts. It asks no server.
	Missing = isolate.Register("find binds", missing)
)

func bind(r Request) error {
	root, info, err := r.From.Open()
	if err != nil {
		return err
	}
	defer root.Close()
	if err := r.checkSource(info); err != nil {
		return err
	}
	source, err := root.Walk(r.Subdirectory, beneath.Dir.Child)
	if err != nil {
		return err
	}
	defer source.Close()

	// With no mode bits, nobody but root could write here if the bind were ever taken away.
	if err := os.Mkdir(r.Target, 0); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	mounted, err := isMount(r.Target)
	if err != nil {
		return err
	}
	if !mounted {
		if err := unix.Mount(source.Link(), r.Target, "", unix.MS_BIND, ""); err != nil {
			return fmt.Errorf("bind %s on %s: %w", source.Path, r.Target, err)
		}
	}
	if !r.ReadOnly {
		return nil
	}
	if err := unix.Mount("", r.Target, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|restrictions(info), ""); err != nil {
		return errors.Join(fmt.Errorf("make %s read-only: %w", r.Target, err), unbind(r.Target))
	}
	return nil
}

func (r Request) checkSource(info *mountinfo.Info) error {
	options := mountopt.Split(info.VFSOptions)
	takesLabels := slices.Contains(options, "seclabel") || slices.Contains(mountopt.Split(info.Options), "seclabel")
	if takesLabels && !r.LabelsAreSafe {
		return fmt.Errorf("%s takes SELinux labels, so every file in the volume would be relabelled for this pod; "+
			`add context="system_u:object_r:container_file_t:s0" to spec.mountOptions`, info.Mountpoint)
	}
	if r.ReadOnlySource && !slices.Contains(options, "ro") {
		return fmt.Errorf("%s is not mounted read-only, so a container could write to it", info.Mountpoint)
	}
	return nil
}

// restrictions are the flags that a remount would clear unless they are given again.
func restrictions(info *mountinfo.Info) (flags uintptr) {
	byName := map[string]uintptr{"nosuid": unix.MS_NOSUID, "nodev": unix.MS_NODEV, "noexec": unix.MS_NOEXEC}
	for _, option := range mountopt.Split(info.Options) {
		flags |= byName[option]
	}
	return flags
}

func unbind(target string) error {
	for {
		err := unix.Unmount(target, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
		if errors.Is(err, unix.ENOENT) {
			return nil
		}
		if errors.Is(err, unix.EINVAL) {
			break
		}
		if err != nil {
			return &os.PathError{Op: "unmount", Path: target, Err: err}
		}
	}
	if err := unix.Rmdir(target); err != nil && !errors.Is(err, unix.ENOENT) {
		return &os.PathError{Op: "remove", Path: target, Err: err}
	}
	return nil
}

func missing(targets []string) ([]string, error) {
	var absent []string
	for _, target := range targets {
		mounted, err := isMount(target)
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return nil, err
		}
		if !mounted {
			absent = append(absent, target)
		}
	}
	return absent, nil
}

// isMount compares mount IDs: stat would ask a server, and the mount table can skip a line while it changes.
func isMount(path string) (bool, error) {
	parent, err := beneath.OpenPath(filepath.Dir(path) + "/.")
	if err != nil {
		return false, err
	}
	defer parent.Close()
	dir, err := beneath.OpenPath(path)
	if err != nil {
		return false, err
	}
	defer dir.Close()
	return !dir.SameMount(parent), nil
}
