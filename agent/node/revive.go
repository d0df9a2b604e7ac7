package node

import (
	"time"

	"github.com/lustre-agent/lustre-agent/agent/lnet"
)

const (
	// A revival is a link event, which brings the next look. One that does not help must not go round at that pace.
	eagerRevivals = 10
	revivalPause  = 10 * time.Second
)

// revivals counts the looks in a row that found a forsaken link. Only the network's job uses it.
type revivals struct {
	count int
	last  time.Time
}

// revive gives LNet back the links that it gave up for a pod's.
func (l *loop) revive(state lnet.State) {
	r, links := &l.network.revivals, state.Forsaken()
	if len(links) == 0 {
		r.count = 0
		return
	}
	if l.readOnly || r.count >= eagerRevivals && time.Since(r.last) < revivalPause {
		return
	}
	r.count, r.last = r.count+1, time.Now()
	for _, link := range links {
		if err := l.host.Network.Revive(link); err != nil {
			l.log.Warn("LNet has given up a working link", "cause", err)
		} else {
			l.log.Info("LNet had given up a working link, and was told to look again", "link", link.Name)
		}
	}
}
