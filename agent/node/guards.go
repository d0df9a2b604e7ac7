package node

import (
	"slices"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/internal/action"
)

// guards gives back the directories that no mount needs any more.
type guards struct {
	// releases are keyed by path.
	releases map[string]*chore
}

func (g *guards) isReleasing() bool {
	for _, release := range g.releases {
		if release.call.busy() {
			return true
		}
	}
	return false
}

func (g *guards) release(e *env, f *fileSystems) {
	recorded := e.ledger.Guards()
	var unneeded []string
	for path := range recorded {
		if !needsDirectory(f, path) {
			unneeded = append(unneeded, path)
		}
	}
	if len(unneeded) == 0 || f.isLocating() || e.table.err != nil {
		return
	}
	slices.Sort(unneeded)
	for _, path := range unneeded {
		if _, occupied := e.table.entries.At(path); occupied {
			continue
		}
		if g.releases[path] == nil {
			g.releases[path] = &chore{}
		}
		if release := g.releases[path]; release.isDue(e) {
			e.calls.start(&release.call, action.Release{Found: recorded[path]}, func(result action.Result) {
				if result.(action.Done).Err != nil {
					release.failed(e, time.Minute)
					return
				}
				delete(g.releases, path)
			})
		}
	}
}

func needsDirectory(f *fileSystems, path string) bool {
	for m := range f.members {
		if m.Record.Path == path || m.directory.Place.Path == path || m.directory.Root == path {
			return true
		}
	}
	return false
}
