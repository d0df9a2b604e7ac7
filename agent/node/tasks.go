package node

import (
	"context"
	"slices"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/mount"
)

// tasks looks for processes that hang in Lustre, as on a lock or a lost OST, while the probes pass.
type tasks struct {
	job   job
	waits health.Waits
}

func (l *loop) scanTasks() {
	t := &l.tasks
	if l.once || !slices.ContainsFunc(l.table, mount.Entry.IsLustre) && len(l.network.instances) == 0 {
		t.waits, t.job.next = health.Waits{}, l.now.Add(calmPeriod)
		return
	}
	if !l.mayStart(&t.job) {
		return
	}
	l.startRoutine(&t.job, callTimeout, func(ctx context.Context) func() {
		scan, err := l.host.Clients.ScanTasks(ctx)
		return func() {
			// On a node with many threads, looking less often keeps the cost to a twentieth of a percent of a core.
			period := min(max(scan.Cost*2000, calmPeriod), time.Minute)
			if len(scan.Waiters) > 0 {
				period /= 3
			}
			if t.job.next = l.after(period); err == nil {
				t.waits = t.waits.Next(l.now, scan.Waiters)
			}
		}
	})
}
