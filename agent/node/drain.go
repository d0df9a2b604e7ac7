package node

import (
	"context"
	"slices"
	"time"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/plan"
)

// drain takes all mounts down for a change beneath them: new modules, or a new LNet interface.
// It starts only when every mount is the agent's own and unused, so it disturbs nothing.
type drain struct {
	job    job
	active bool
}

func (l *loop) upgradeWanted() bool {
	pending := l.stack.result.Pending
	return pending != nil && !pending.Failed && !pending.Adopted && l.accepted.Cordoned &&
		l.accepted.Client.Spec.Modules.Upgrade == v1.UpgradeWhenDrained
}

func (l *loop) tendDrain() {
	d := &l.drain
	if d.job.running || l.readOnly {
		return
	}
	var paths []string
	blocked, changing := len(l.uses) > 0, l.stack.job.running || l.network.job.running
	for _, m := range l.mounts {
		if m.presence != plan.Absent {
			paths = append(paths, m.entry.Path)
			blocked = blocked || !m.record.Owned || m.presence == plan.Covered || d.active && len(m.holders) > 0
		}
		changing = changing || m.change.running
	}
	upgrade := l.upgradeWanted()
	switch {
	case blocked || !upgrade && len(l.network.status.Waiting) == 0:
		d.active = false
	case !d.active && !l.network.job.running && l.mayStart(&d.job):
		// Both jobs list the superblocks, and only one may at a time.
		l.checkUnused(paths)
	case !d.active || len(paths) > 0 || changing || l.network.stale:
	case len(l.network.instances) > 0, !upgrade:
		// A container still holds a superblock, or LNet has had its chance.
		d.active = false
	default:
		l.start(&d.job, loadTimeout, func(ctx context.Context) func() {
			err := l.takeDown(ctx)
			return func() {
				if err != nil {
					l.event(true, l.stack.result.Reason, "", "the modules could not be replaced: "+err.Error())
				}
				d.active, d.job.next = false, l.after(time.Minute)
				l.stack = stack{}
				l.network.forget()
			}
		})
	}
}

func (l *loop) checkUnused(paths []string) {
	d := &l.drain
	l.start(&d.job, time.Minute, func(ctx context.Context) func() {
		instances, err := l.host.Clients.Instances(ctx)
		unused := err == nil && len(instances) <= len(paths) && !slices.ContainsFunc(paths, func(path string) bool {
			holders, err := l.host.Mounts.Holders(ctx, path)
			return err != nil || len(holders) > 0
		})
		return func() {
			d.active, d.job.next = unused, l.backOff(2, calmPeriod)
			if unused {
				l.network.stale = true
				for _, m := range l.mounts {
					m.holders, m.change.next = nil, time.Time{}
				}
			}
		}
	})
}
