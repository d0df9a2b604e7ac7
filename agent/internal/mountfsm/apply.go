package mountfsm

import (
	"context"
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/mount"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

const (
	longestMountWait   = time.Minute
	longestUnmountWait = time.Minute
	// heldPeriod is how often the users of a held mount are listed. Pods tell when they leave, so with pods it is rarer.
	heldPeriod       = 4 * time.Second
	heldByPodsPeriod = 30 * time.Second
)

// hiddenUser stands for a memory map, a loop device or a mount beneath, which only a refused unmount shows.
var hiddenUser = snapshot.Task{Command: "a user that only the kernel can see"}

// Apply takes in the result of the mount's action. One that the mount no longer waits for changes nothing.
func Apply(m Mount, clock decide.Clock, result action.Result, pods Pods) Mount {
	switch result := result.(type) {
	case action.Mounted:
		if m.Phase == Mounting {
			return m.afterMount(clock, result)
		}
	case action.Users:
		if m.Phase == Inspecting {
			return m.afterInspection(clock, result, pods)
		}
	case action.Unmounted:
		if m.Phase == Unmounting {
			return m.afterUnmount(clock, result.Err)
		}
	}
	return m
}

func (m Mount) afterMount(clock decide.Clock, result action.Mounted) Mount {
	failed := result.Fault.Reason != ""
	switch {
	case result.Unfinished && failed:
		// The call has already waited long.
		m.Phase = Abandoned
		m.Retry = m.Retry.Failed(clock, 5*time.Second, result.Fault)
	case result.Unfinished:
		// It was cancelled. If the same is wanted again, that must not be at once.
		m.Phase = Abandoned
		m.Retry = m.Retry.Failed(clock, 5*time.Second, m.Retry.Fault)
	case failed:
		m = m.withoutRecord()
		m.Retry = m.Retry.Failed(clock, longestMountWait, result.Fault)
	default:
		m.Phase = Confirming
	}
	return m
}

// withoutRecord returns the mount after a call that made nothing.
func (m Mount) withoutRecord() Mount {
	m.Phase = Waiting
	m.Record = state.Mount{}
	m.Entry = mount.Entry{}
	return m
}

func (m Mount) afterInspection(clock decide.Clock, result action.Users, pods Pods) Mount {
	superblockGone := errors.Is(result.Err, os.ErrNotExist) && m.Record.Instance.ID != ""
	m.hadPods = len(pods.Here) > 0
	switch {
	case superblockGone && m.inherited:
		return m.forget()
	case superblockGone:
		m.Record.Instance = lustre.Instance{}
		return m.refused(clock, "its superblock is not the one that was recorded")
	case result.Err != nil:
		return m.refused(clock, "its users cannot be listed: "+result.Err.Error())
	}
	others := slices.DeleteFunc(slices.Clone(result.Tasks), pods.accountsFor)
	if len(others) == 0 && !m.hadPods {
		// What a refused unmount showed stands until the next one has been tried.
		m.Phase = Quiescing
		return m
	}
	period := heldPeriod
	if m.hadPods {
		period = heldByPodsPeriod
	}
	m.Phase = Held
	m.Users = others
	m.Retry = decide.Retry{At: clock.After(period)}
	return m
}

// accountsFor reports whether a task is in a pod whose volumes are known.
func (p Pods) accountsFor(task snapshot.Task) bool {
	inPod := func(pod snapshot.Task) bool { return pod.PodUID == task.PodUID }
	return task.PodUID != "" && (slices.Contains(p.Elsewhere, task.PodUID) || slices.ContainsFunc(p.Here, inPod))
}

func (m Mount) afterUnmount(clock decide.Clock, err error) Mount {
	switch {
	case err == nil:
		m.Phase = Unmounted
		return m
	case errors.Is(err, syscall.EBUSY):
		m.Phase = Held
		m.Users = []snapshot.Task{hiddenUser}
		m.Retry = m.Retry.Failed(clock, longestUnmountWait, snapshot.Verdict{})
		return m
	case errors.Is(err, action.ErrObserveOnly):
		m = m.refused(clock, err.Error())
		m.Retry.Fault.Next = "run the agent without --observe-only"
		return m
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, isolate.ErrBusy):
		return m.refused(clock, "the unmount has not returned")
	}
	return m.refused(clock, "the unmount failed: "+err.Error())
}

// refused returns the mount after a try at removing it that failed for some other cause than a user.
func (m Mount) refused(clock decide.Clock, cause string) Mount {
	next := "if its servers are gone for good, run lustre-agent unmount " + m.FileSystem + " --force"
	m.Phase = Held
	m.Users = nil
	m.Retry = m.Retry.Failed(clock, decide.CalmPeriod, health.Fault(snapshot.Unresponsive, cause, next))
	return m
}
