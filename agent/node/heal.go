package node

import (
	"context"
	"slices"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// maxPrompts bounds the reconnects that the agent asks for after one outage.
// Each names a server, so going on would keep Lustre from trying that server's failover partner.
const maxPrompts = 5

// promptReconnect has disconnected targets try a server that has just come back, without waiting for Lustre's timer.
func (l *loop) promptReconnect(m *attachment) {
	w := m.watch
	var targets []lustre.Import
	returned := false
	for _, imp := range w.client.Imports {
		if s := l.servers[imp.Server]; s != nil && s.JustReturned(l.now) {
			if returned = true; imp.State == lustre.Disconnected && imp.Kind != snapshot.MGS {
				targets = append(targets, imp)
			}
		}
	}
	if !returned {
		w.prompts = 0
	}
	if len(targets) == 0 || w.prompts == maxPrompts || m.foreign || l.readOnly || !l.mayStart(&w.reconnect) {
		return
	}
	w.prompts++
	handle := m.handle()
	l.startRoutine(&w.reconnect, callTimeout, func(ctx context.Context) func() {
		err := l.host.Clients.Reconnect(ctx, handle, targets)
		l.log.Info("prompted a reconnect", "stage", m.name, "targets", len(targets), "error", err)
		return func() { w.reconnect.next, w.read.next = l.after(time.Second), l.after(100*time.Millisecond) }
	})
}

// notices are the MGS's word that a target has started again, perhaps on its failover partner.
// A stock client has udev and lctl pass them on; without that it finds out only when its requests time out.
type notices struct {
	job     job
	waiting []lustre.Notice
}

func (l *loop) passNotices() {
	n := &l.notices
	if len(n.waiting) == 0 || !l.mayStart(&n.job) {
		return
	}
	ours := slices.DeleteFunc(n.waiting, func(notice lustre.Notice) bool {
		return !slices.ContainsFunc(l.sortedMounts(), func(m *attachment) bool { return !m.foreign && m.record.Instance == notice.Instance })
	})
	if n.waiting = nil; len(ours) == 0 || l.readOnly {
		return
	}
	l.startRoutine(&n.job, callTimeout, func(ctx context.Context) func() {
		err := l.host.Clients.Pass(ctx, ours)
		l.log.Info("passed on the MGS's notice of restarted targets", "targets", len(ours), "error", err)
		return func() {}
	})
}
