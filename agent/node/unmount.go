package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// unmountTimeout covers a disconnect from dead servers. Writing back to them has no limit, and is left to a stuck child.
const unmountTimeout = time.Minute

// unmount removes a mount if nothing uses it, and otherwise learns who does.
func (l *loop) unmount(m *attachment) {
	path := m.record.Path
	if m.leaveTo.After(l.now) && len(m.uses) == 0 {
		m.watch.stop()
		if m.unmounting = true; m.watch.busy() {
			// The agent's own probe would make the mount busy.
			return
		}
		l.startUnmount(m, path)
		return
	}
	m.unmounting = false
	l.start(&m.change, callTimeout, func(ctx context.Context) func() {
		holders, err := l.host.Mounts.Holders(ctx, path)
		return func() {
			if err != nil {
				l.fail(m, calmPeriod, health.Fault(snapshot.Unresponsive, "its users cannot be listed: "+err.Error(), "read the agent's log"))
				return
			}
			if m.holders = withPods(holders, m.uses); len(m.holders) > 0 {
				m.failure, m.change.next = snapshot.Verdict{}, l.backOff(2, calmPeriod)
				return
			}
			m.leaveTo = l.now.Add(5 * time.Second)
		}
	})
}

func (l *loop) startUnmount(m *attachment, path string) {
	m.leaveTo = time.Time{}
	l.start(&m.change, unmountTimeout, func(ctx context.Context) func() {
		err := l.step(m.name, "unmount "+path, func() error { return l.host.Mounts.Unmount(ctx, path, false) })
		return func() {
			l.tableRead, l.network.stale = time.Time{}, true
			m.unmounted, m.unmounting = err == nil, false
			force := "if its servers are gone for good, run lustre-agent unmount " + m.name + " --force"
			switch {
			case err == nil:
				l.event(false, snapshot.Unmounted, m.name, "unmounted "+path)
			case errors.Is(err, syscall.EBUSY):
				// A memory map, a loop device or a mount beneath it.
				m.holders = []snapshot.Task{{Command: "a user that only the kernel can see"}}
				m.change.next = l.backOff(2, calmPeriod)
			case errors.Is(err, context.DeadlineExceeded), errors.Is(err, isolate.ErrBusy):
				l.fail(m, calmPeriod, health.Fault(snapshot.Unresponsive, "the unmount has not returned", force))
			default:
				l.fail(m, calmPeriod, health.Fault(snapshot.Unresponsive, fmt.Sprintf("the unmount failed: %v", err), force))
			}
		}
	})
}

// withPods gives holders their pods' names, and adds the pods that have a volume and no process yet.
func withPods(holders []snapshot.Task, uses []Use) []snapshot.Task {
	for _, use := range uses {
		found := false
		for i := range holders {
			if holders[i].PodUID == use.PodUID && use.PodUID != "" {
				holders[i].Pod, found = use.Pod, true
			}
		}
		if task := (snapshot.Task{Pod: use.Pod, PodUID: use.PodUID}); !found && !slices.Contains(holders, task) {
			holders = append(holders, task)
		}
	}
	return holders
}
