package node

import (
	"context"
	"slices"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// resolve reports whether the wanted source's addresses are known, and otherwise looks them up.
// A live mount never needs it, so DNS may fail later without harm.
func (l *loop) resolve(m *attachment) bool {
	switch {
	case len(m.resolved.Servers) > 0:
		return true
	case !slices.ContainsFunc(m.asked.Source.NIDs(), nid.NID.IsName):
		m.resolved, m.unresolved = m.asked.Source, ""
		l.again()
		return true
	case l.mayStart(&m.change):
		l.startResolve(m)
	}
	return false
}

func (l *loop) startResolve(m *attachment) {
	source := m.asked.Source
	l.start(&m.change, 3*time.Minute, func(ctx context.Context) func() {
		resolved, err := l.lookUp(ctx, m.key, source)
		return func() {
			m.resolvedAt = l.now
			switch {
			case source.String() != m.asked.Source.String():
			case len(resolved.Servers) == 0 && len(m.resolved.Servers) == 0:
				l.fail(m, 10*time.Second, health.Fault(snapshot.NameNotResolved, err.Error(), "check the name and the node's DNS, or give the server's address"))
			case len(resolved.Servers) > 0 && resolved.String() != m.resolved.String():
				m.resolved, m.unresolved = resolved, ""
				if m.startOver(); err != nil {
					m.unresolved = err.Error()
				}
			}
		}
	})
}

// lookUp returns a source with the names that resolve, and the first that does not. One dead name must not stop a failover pair.
func (l *loop) lookUp(ctx context.Context, key string, source nid.Source) (resolved nid.Source, firstErr error) {
	resolved = nid.Source{FSName: source.FSName, Subdirectory: source.Subdirectory}
	for _, server := range source.Servers {
		var ids []nid.NID
		for _, id := range server {
			if id.IsName() {
				address, err := l.host.Network.Resolve(ctx, key, id.Host)
				if err != nil {
					if firstErr == nil {
						firstErr = err
					}
					continue
				}
				id.Host = address.String()
			}
			ids = append(ids, id)
		}
		if len(ids) > 0 {
			resolved.Servers = append(resolved.Servers, ids)
		}
	}
	return resolved, firstErr
}
