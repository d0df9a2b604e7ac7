package node

import (
	"context"
	"slices"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/plan"
)

// boundShutdown makes sure that a dead server cannot hold up a reboot, once the agent has a mount of its own.
func (l *loop) boundShutdown() {
	mounted := slices.ContainsFunc(l.sortedMounts(), func(m *attachment) bool { return m.record.Owned && m.presence != plan.Absent })
	if !mounted || l.readOnly || l.tearingDown || !l.mayStart(&l.shutdown) {
		return
	}
	l.start(&l.shutdown, callTimeout, func(ctx context.Context) func() {
		if err := l.host.BoundShutdown(ctx, true); err != nil {
			l.log.Warn("a reboot may wait for a dead server", "cause", err)
		}
		return func() { l.shutdown.next = l.after(6 * time.Hour) }
	})
}
