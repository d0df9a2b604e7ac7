package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

const cgroupDir = "/sys/fs/cgroup"

// Detach moves a process out of the agent's control groups.
// If the kernel then holds it for ever, the agent's pod or unit can still end.
//
// It gets a systemd scope of its own where it can. Where systemd is absent, slow or closed to pods, it moves to the root group.
func (v View) Detach(ctx context.Context, pid int) error {
	root := v.Root + cgroupDir + "/cgroup.procs"
	if _, err := os.Stat(root); err != nil {
		return v.leaveVersion1Groups(pid)
	}
	scopeErr := v.moveToScope(ctx, pid)
	if scopeErr == nil {
		return nil
	}
	if err := joinGroup(root, pid); err != nil {
		return errors.Join(scopeErr, err)
	}
	return nil
}

// leaveVersion1Groups moves a process to the root of each hierarchy. A scope would leave it in the pod's freezer.
func (v View) leaveVersion1Groups(pid int) error {
	roots, _ := filepath.Glob(v.Root + cgroupDir + "/*/cgroup.procs")
	if len(roots) == 0 {
		return fmt.Errorf("the host has no control groups in %s", cgroupDir)
	}
	var errs []error
	for _, root := range roots {
		errs = append(errs, joinGroup(root, pid))
	}
	return errors.Join(errs...)
}

func joinGroup(procs string, pid int) error {
	return os.WriteFile(procs, []byte(strconv.Itoa(pid)), 0)
}
