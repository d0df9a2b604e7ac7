package linkguard

import (
	"slices"
	"strings"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/lnet"
)

const (
	// lifetime outlasts a rollout that is stuck overnight. After an uninstall, nothing of ours runs for longer.
	lifetime = 24 * time.Hour
	// handOver is how long an agent must have run before the guard ends. One that crashes at start never gets there.
	handOver = time.Minute

	// A revival is a link event, which brings the next look. One that does not help must not go round at that pace.
	eagerRevivals = 10
	revivalPause  = 10 * time.Second
)

// affected reports whether a version of Lustre can take a pod's link for the host's.
func affected(version string) bool {
	return strings.HasPrefix(version, "2.15.") || strings.HasPrefix(version, "2.16.")
}

// podsShare reports whether containers have links of this name. No device's name has the colon of an alias.
func podsShare(link string) bool {
	return strings.HasPrefix(link, "eth") && !strings.Contains(link, ":")
}

// sight is what the guard saw in one look.
type sight struct {
	now time.Time
	// dismissed means that the guard's file is gone, or names another process.
	dismissed bool
	agentRuns bool
	// network is nil if LNet could not be read.
	network *lnet.State
}

// watch is what the guard remembers from one look to the next.
type watch struct {
	started time.Time
	// agentSince is zero while no agent runs.
	agentSince time.Time
	// revivals counts those since a look last found no link given up.
	revivals    int
	lastRevival time.Time
}

// next returns the links to revive, and whether the guard is done.
func (w *watch) next(seen sight) (revive []lnet.Link, done bool) {
	if !seen.agentRuns {
		w.agentSince = time.Time{}
	} else if w.agentSince.IsZero() {
		w.agentSince = seen.now
	}
	handedOver := seen.agentRuns && seen.now.Sub(w.agentSince) >= handOver
	if seen.dismissed || handedOver || seen.now.Sub(w.started) >= lifetime {
		return nil, true
	}
	if seen.network == nil {
		return nil, false
	}
	if !slices.ContainsFunc(seen.network.Interfaces, func(ni lnet.Interface) bool { return podsShare(ni.Link) }) {
		return nil, true
	}

	links := seen.network.Forsaken()
	if len(links) == 0 {
		w.revivals = 0
		return nil, false
	}
	if w.revivals >= eagerRevivals && seen.now.Sub(w.lastRevival) < revivalPause {
		return nil, false
	}
	w.revivals++
	w.lastRevival = seen.now
	return links, false
}
