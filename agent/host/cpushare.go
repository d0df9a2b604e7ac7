package host

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// The share that the kubelet gives to a request of 250m, in the units of each version of control groups.
const (
	podWeight = 10
	podShares = 256
)

// RaiseCPUShare gives the agent's pod the share of a busy processor that a request of 250m would, unless it has more.
// Outside a pod it does nothing.
//
// The chart cannot simply request that much: the pod is critical, so on a full node it would preempt a job.
// A share reserves nothing, and counts only while the agent has work to do.
func (v View) RaiseCPUShare() (raised bool, err error) {
	return v.raiseCPUShare(readText("/proc/self/cgroup"))
}

// raiseCPUShare takes the lines of a cgroup file in /proc, each of which is number:controllers:path.
func (v View) raiseCPUShare(groups string) (raised bool, err error) {
	for line := range strings.Lines(groups) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		controllers, pod := fields[1], podGroup(fields[2])
		switch {
		case pod == "":
		case controllers == "":
			raised, err = raiseTo(filepath.Join(v.Root, cgroupDir, pod, "cpu.weight"), podWeight)
		case slices.Contains(strings.Split(controllers, ","), "cpu"):
			return raiseTo(filepath.Join(v.Root, cgroupDir, "cpu", pod, "cpu.shares"), podShares)
		}
	}
	return raised, err
}

// podGroup cuts a container's control group down to its pod's, which is the one that competes with other pods.
// It returns "" for a group that is in no pod, or outside this process's view.
func podGroup(path string) string {
	names := strings.Split(path, "/")
	last := slices.IndexFunc(names, func(name string) bool { return PodUID(name) != "" })
	if last < 0 || slices.Contains(names, "..") {
		return ""
	}
	return strings.Join(names[:last+1], "/")
}

func raiseTo(file string, least int) (raised bool, err error) {
	text, err := os.ReadFile(file)
	if errors.Is(err, os.ErrNotExist) {
		// The processor is not shared out by group here.
		return false, nil
	}
	if err != nil {
		return false, err
	}
	value, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return false, fmt.Errorf("read %s: %w", file, err)
	}
	if value >= least {
		return false, nil
	}
	err = os.WriteFile(file, []byte(strconv.Itoa(least)), 0)
	return err == nil, err
}
