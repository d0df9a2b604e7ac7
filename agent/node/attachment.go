package node

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/mount"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

const (
	readOnlySuffix = "/ro"
	// linger keeps an on-demand mount for the next pod of a job.
	linger = time.Minute
)

// attachment is one mount that is wanted, is there, or both: a file system's, its read-only twin, or somebody else's.
type attachment struct {
	// key is the one in the boot record.
	key      string
	name     string
	readOnly bool
	foreign  bool

	// resource is nil for a foreign mount, and for one whose resource the agent has lost.
	resource *v1.LustreFileSystem
	asked    plan.Mount
	wanted   bool
	uses     []Use
	lastUsed time.Time

	record   state.Mount
	entry    mount.Entry
	presence plan.Presence

	// change is the job that locates, guards, resolves, mounts or unmounts.
	change               job
	mounting, unmounting bool
	changeBegun          time.Time
	place                mount.Place
	guarded, unguardable bool
	resolved             nid.Source
	resolvedAt           time.Time
	unresolved           string
	unreached            bool
	// turn is when the crowd lets it mount.
	turn     time.Time
	failures int
	// failure is why the last try at a mount, or at what leads to it, failed.
	failure snapshot.Verdict
	holders []snapshot.Task
	// leaveTo is how long the finding that nothing uses the mount holds good.
	leaveTo time.Time
	// unmounted says that the agent itself removed the mount.
	unmounted bool

	watch    *watch
	verdict  snapshot.Verdict
	counters snapshot.Counters
}

func (m *attachment) leaving() bool { return m.resource == nil || m.resource.DeletionTimestamp != nil }

func (m *attachment) required() bool {
	return !m.foreign && !m.readOnly && !m.leaving() && m.resource.IsRequired()
}

// serverSource is the source whose servers matter now: the mount's own if there is one, else the wanted one.
func (m *attachment) serverSource() nid.Source {
	if m.presence != plan.Absent {
		return m.watch.source
	} else if m.wanted {
		return m.resolved
	}
	return nid.Source{}
}

// startOver forgets how the last tries went, because what they were for has changed.
func (m *attachment) startOver() {
	m.failures, m.failure, m.change.next, m.turn = 0, snapshot.Verdict{}, time.Time{}, time.Time{}
}

func (l *loop) sortedMounts() []*attachment {
	return slices.SortedFunc(maps.Values(l.mounts), func(a, b *attachment) int { return strings.Compare(a.key, b.key) })
}

func (l *loop) attachment(key string) *attachment {
	if l.mounts[key] == nil {
		name, readOnly := strings.CutSuffix(key, readOnlySuffix)
		// A mount found at start lingers too: the list of its users may still be on its way.
		l.mounts[key] = &attachment{key: key, name: name, readOnly: readOnly, watch: &watch{}}
		if _, recorded := l.store.Boot.Get().Mounts[key]; recorded && !l.once {
			l.mounts[key].lastUsed = l.now
		}
	}
	return l.mounts[key]
}

// matchMounts pairs resources, records and the mount table.
func (l *loop) matchMounts() {
	records := l.store.Boot.Get().Mounts
	for key := range records {
		l.attachment(key)
	}
	resources := map[string]*v1.LustreFileSystem{}
	for i := range l.accepted.FileSystems {
		fs := &l.accepted.FileSystems[i]
		resources[fs.Name] = fs
		l.attachment(fs.Name)
	}
	for _, use := range l.uses {
		if fs := resources[use.FileSystem]; fs != nil && use.ReadOnly && !plan.MountOf(fs, false, l.host.Facts).ReadOnly() {
			l.attachment(fs.Name + readOnlySuffix)
		}
	}
	var ours []mount.Entry
	for _, m := range l.mounts {
		if m.foreign {
			continue
		}
		l.want(m, resources[m.name])
		l.find(m, records)
		if m.presence != plan.Absent {
			ours = append(ours, m.entry)
		} else if entry, mounted := l.table.At(m.place.Path); mounted && m.wanted {
			ours = append(ours, entry)
		}
	}
	l.matchForeign(ours)
}

func (l *loop) want(m *attachment, resource *v1.LustreFileSystem) {
	m.uses = slices.DeleteFunc(slices.Clone(l.uses), func(use Use) bool { return use.FileSystem != m.name || m.readOnly && !use.ReadOnly })
	if len(m.uses) > 0 {
		m.lastUsed = l.now
	}
	if resource != nil && resource != m.resource {
		asked := plan.MountOf(resource, m.readOnly, l.host.Facts)
		if asked.Root != m.asked.Root || asked.Source.String() != m.asked.Source.String() || !slices.Equal(asked.Options.List(), m.asked.Options.List()) {
			if m.mounting {
				m.change.stop()
			}
			m.asked, m.place, m.guarded, m.resolved, m.unreached = asked, mount.Place{}, false, nid.Source{}, false
			m.startOver()
		}
	}
	m.resource = resource
	wanted := false
	switch {
	case resource == nil, resource.Spec.Maintenance:
	case m.leaving():
		wanted = len(m.uses) > 0
	case m.readOnly || resource.Spec.OnDemand:
		wanted = len(m.uses) > 0 || m.record.Path != "" && !l.due(m.lastUsed.Add(linger))
	default:
		wanted = true
	}
	if wanted != m.wanted {
		if m.wanted, m.holders = wanted, nil; m.mounting {
			m.change.stop()
		}
		m.startOver()
	}
}

// find looks the recorded mount up in the table.
func (l *loop) find(m *attachment, records map[string]state.Mount) {
	record, recorded := records[m.key]
	entry, presence := mount.Entry{}, plan.Absent
	if recorded {
		entry, presence = plan.Find(record, l.table)
	}
	if m.record.Path == "" && recorded && m.resource != nil {
		m.record = record
		l.want(m, m.resource)
	}
	before := m.presence
	m.record, m.entry, m.presence = record, entry, presence
	switch {
	case presence != plan.Absent && before == plan.Absent:
		if record.ID == 0 && presence == plan.Present {
			l.editRecord(m, func(r *state.Mount) { r.ID = entry.ID })
		}
		m.unmounted, m.unmounting = false, false
		l.startWatch(m)
	case presence == plan.Absent && before != plan.Absent:
		if !m.unmounting && !m.unmounted && record.Owned {
			l.event(true, snapshot.Unmounted, m.name, record.Path+" was unmounted by someone else")
		}
		m.watch.stop()
		m.watch, m.holders, m.guarded, m.place, l.network.stale = &watch{}, nil, false, mount.Place{}, true
		m.startOver()
	}
}

// editRecord changes a mount's record. Somebody else's mount has one only in memory.
func (l *loop) editRecord(m *attachment, edit func(*state.Mount)) {
	if edit(&m.record); m.foreign {
		return
	}
	record := m.record
	l.store.Boot.Update(func(boot *state.Boot) {
		if boot.Mounts == nil {
			boot.Mounts = map[string]state.Mount{}
		}
		if boot.Mounts[m.key] = record; record.Path == "" {
			delete(boot.Mounts, m.key)
		}
	})
}

func (l *loop) dropRecord(m *attachment) {
	if m.record.Path != "" {
		l.editRecord(m, func(r *state.Mount) { *r = state.Mount{} })
	}
}

func (l *loop) matchForeign(ours []mount.Entry) {
	found := map[string]bool{}
	// Until each mountRoot is located, a mount at one may be about to be adopted.
	locating := slices.ContainsFunc(l.sortedMounts(), func(m *attachment) bool {
		return m.wanted && m.place.Path == "" && m.presence == plan.Absent && m.failure.Reason == ""
	})
	for _, entry := range plan.Foreign(l.table, ours) {
		key := fmt.Sprintf("%s#%d", entry.Path, entry.ID)
		if found[key] = true; l.mounts[key] == nil && !locating && !l.tearingDown {
			m := &attachment{key: key, name: entry.Path, foreign: true, entry: entry, presence: plan.Present, watch: &watch{}}
			m.record = state.Mount{Path: entry.Path, Source: entry.Source, Device: entry.Source, ID: entry.ID}
			l.mounts[key] = m
			l.startWatch(m)
		}
	}
	for key, m := range l.mounts {
		if m.foreign && !found[key] {
			m.watch.stop()
			delete(l.mounts, key)
		}
	}
}

// forget drops a mount that is neither wanted nor there, and with the last one a deleted resource.
func (l *loop) forget(m *attachment) {
	l.dropRecord(m)
	if !m.readOnly && (!m.leaving() || l.mounts[m.key+readOnlySuffix] != nil) {
		return
	}
	m.watch.stop()
	delete(l.mounts, m.key)
	l.again()
	if !m.readOnly && m.resource != nil {
		l.editResources(func(list []v1.LustreFileSystem) []v1.LustreFileSystem {
			return slices.DeleteFunc(list, func(fs v1.LustreFileSystem) bool { return fs.Name == m.name })
		})
	}
}
