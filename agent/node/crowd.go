package node

import (
	"math/rand/v2"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/plan"
)

// hasTurn reports whether a mount has waited out its place in the crowd.
// The place is drawn once: a crowd that shrinks would otherwise let all the rest go at the same moment.
func (l *loop) hasTurn(m *attachment) bool {
	if m.turn.IsZero() {
		m.turn = l.now.Add(l.crowds[m.name].MountDelay(rand.Float64()))
	}
	return l.due(m.turn)
}

// probeTurn returns the earliest time for the next probe of a server that a crowd may be asking too.
func (l *loop) probeTurn(id nid.NID) time.Time {
	var largest plan.Crowd
	for _, m := range l.mounts {
		if crowd := l.crowds[m.name]; crowd > largest {
			if _, depends := l.serversOf(m)[id]; depends {
				largest = crowd
			}
		}
	}
	return l.now.Add(largest.ProbeDelay(rand.Float64()))
}
