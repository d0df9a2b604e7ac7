package mountfsm

import (
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/mount"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// Observe follows the mount table. The table must have been read after the last result was applied,
// and after stuck was found: whether the kernel still holds a mount call for the recorded path.
func Observe(m Mount, clock decide.Clock, table mount.Table, stuck bool) (Mount, decide.Decision) {
	var out decide.Decision
	if m.Record.Path == "" || m.Phase == Mounting {
		return m, out
	}
	entry, presence := plan.Find(m.Record, table)
	m.Entry = entry
	switch {
	case presence == plan.Absent:
		return m.missing(clock, stuck)
	case m.Phase == Unmounting:
	case presence == plan.Covered:
		m.Phase = Covered
	case m.Phase.UnderWay():
		m.Phase = Mounted
		m.Record.ID = entry.ID
		m.Retry = decide.Retry{}
		out.Note(snapshot.Mounted, m.FileSystem, "mounted "+m.Record.Device+" at "+m.Record.Path)
	case m.Phase == Covered:
		m.Phase = m.restingPhase()
		m.Record.ID = entry.ID
	case m.Phase == Unmounted:
		m = m.refused(clock, "the unmount returned, but the mount is still there")
	}
	return m, out
}

func (m Mount) missing(clock decide.Clock, stuck bool) (Mount, decide.Decision) {
	var out decide.Decision
	switch {
	case m.Phase == Abandoned && stuck:
		return m, out
	case m.Phase == Abandoned:
		return m.withoutRecord(), out
	case m.Phase == Confirming:
		m.Retry = m.Retry.Failed(clock, longestMountWait, decide.Pending("the mount went as soon as it was made"))
		return m.withoutRecord(), out
	case m.Phase == Unmounting || m.Phase == Unmounted:
		out.Note(snapshot.Unmounted, m.FileSystem, "unmounted "+m.Record.Path)
	case m.Record.Owned && !m.inherited:
		out.Warn(snapshot.Unmounted, m.FileSystem, m.Record.Path+" was unmounted by someone else")
	}
	return m.forget(), out
}
