package node

import (
	"context"
	"fmt"
	"time"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/mount"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

func directoryFault(err error) snapshot.Verdict {
	return health.Fault(snapshot.MountPointBusy, err.Error(), "free the directory, or choose another mountRoot; /mnt/lustre/NAME works on every platform")
}

// prepareDirectory reports whether the bare directory is located and guarded, and otherwise works toward that.
func (l *loop) prepareDirectory(m *attachment) bool {
	_, occupied := l.table.At(m.place.Path)
	switch release := l.releases[m.place.Path]; {
	case m.place.Path != "" && (m.guarded || l.readOnly):
		return true
	case occupied, release != nil && release.running, !l.mayStart(&m.change):
	case m.place.Path == "":
		l.locate(m)
	default:
		l.guard(m)
	}
	return false
}

func (l *loop) locate(m *attachment) {
	root := m.asked.Root
	l.start(&m.change, callTimeout, func(ctx context.Context) func() {
		place, err := l.host.Mounts.Locate(ctx, root)
		return func() {
			if err == nil && !m.readOnly {
				err = l.checkPlace(m, place.Path)
			}
			switch {
			case root != m.asked.Root:
			case err != nil:
				l.fail(m, calmPeriod, directoryFault(err))
			default:
				m.place = place
			}
		}
	})
}

// checkPlace applies the guards on a mountRoot again, now that its links are resolved.
func (l *loop) checkPlace(m *attachment, path string) error {
	if err := v1.CheckMountRoot(path); err != nil {
		return fmt.Errorf("%s leads to %s: %w", m.asked.Root, path, err)
	}
	for _, other := range l.mounts {
		if other != m && !other.leaving() && other.place.Path != "" && v1.RootsOverlap(path, other.place.Path) {
			return fmt.Errorf("%s leads to %s, which overlaps %s of %s", m.asked.Root, path, other.place.Path, other.name)
		}
	}
	return nil
}

func (l *loop) guard(m *attachment) {
	place := m.place
	l.store.Lasting.Update(func(lasting *state.Lasting) { lasting.Guards = withGuard(lasting.Guards, place) })
	l.start(&m.change, callTimeout, func(ctx context.Context) func() {
		begun := time.Now()
		immutable, err := l.host.Mounts.Guard(ctx, place.Path)
		if !place.Immutable && (immutable || place.Missing != "") || err != nil {
			l.noteStep(m.name, describeGuard(place.Path), time.Since(begun), err)
		}
		return func() {
			switch {
			case place != m.place:
			case err != nil:
				m.place = mount.Place{}
				l.fail(m, calmPeriod, directoryFault(err))
			default:
				m.guarded, m.unguardable = true, !immutable
				m.startOver()
			}
		}
	})
}

func describeGuard(path string) string { return "make " + path + " immutable while it is bare" }

// withGuard records a place as first found. It shares any parent that the agent made for another, so that the last to go removes it.
func withGuard(guards map[string]mount.Place, place mount.Place) map[string]mount.Place {
	if _, known := guards[place.Path]; known {
		return guards
	}
	if guards == nil {
		guards = map[string]mount.Place{}
	}
	for _, other := range guards {
		if other.Missing != "" && mount.Within(place.Path, other.Missing) && place.Missing != "" && mount.Within(place.Missing, other.Missing) {
			place.Missing = other.Missing
		}
	}
	guards[place.Path] = place
	return guards
}

// releaseGuards gives back the directories that no file system needs any more.
func (l *loop) releaseGuards() {
	needed := map[string]bool{}
	for _, m := range l.mounts {
		if !m.foreign && m.place.Path == "" && (m.wanted || !m.leaving()) && m.record.Path == "" && m.failure.Reason == "" {
			return
		}
		needed[m.place.Path], needed[m.record.Path], needed[m.asked.Root] = true, true, true
	}
	for path, found := range l.store.Lasting.Get().Guards {
		if _, occupied := l.table.At(path); needed[path] || occupied || l.readOnly {
			continue
		}
		if l.releases[path] == nil {
			l.releases[path] = &job{}
		}
		if release := l.releases[path]; l.mayStart(release) {
			l.start(release, callTimeout, func(ctx context.Context) func() {
				err := l.step("mounts", "release "+path, func() error { return l.host.Mounts.Release(ctx, found) })
				return func() {
					if release.next = l.backOff(6, time.Minute); err == nil {
						delete(l.releases, path)
						l.store.Lasting.Update(func(lasting *state.Lasting) { delete(lasting.Guards, path) })
					}
				}
			})
		}
	}
}
