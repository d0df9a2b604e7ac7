package node

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// tendMount starts whatever a mount needs next, and gives it its verdict.
func (l *loop) tendMount(m *attachment) {
	switch {
	case m.presence == plan.Covered:
		m.verdict = health.Fault(snapshot.MountPointBusy, fmt.Sprintf("%s is mounted on top of %s", m.entry.Source, m.record.Path), "unmount what covers it")
	case m.foreign:
		m.verdict = l.tendWatch(m)
	case m.presence == plan.Present:
		m.verdict = l.tendMounted(m)
	case m.wanted:
		m.verdict = l.tendWanted(m)
	default:
		m.verdict = l.tendUnwanted(m)
	}
}

func (l *loop) tendMounted(m *attachment) snapshot.Verdict {
	verdict := l.tendWatch(m)
	labels := l.labelVerdict(m)
	if verdict.Ready && labels.Reason != "" {
		verdict = labels
	}
	if m.wanted && m.place.Path == "" && l.mayStart(&m.change) {
		l.locate(m)
	}
	if !m.record.Owned {
		return l.tendAdopted(m, verdict)
	}
	change := plan.Change(m.record, m.asked, m.place.Path)
	if change == "" && labels.Reason == snapshot.WouldBeRelabelled && !slices.Equal(m.asked.Options.List(), m.record.Options) {
		change = "it was mounted without an SELinux label"
	}
	if m.wanted && change == "" && !l.drain.active {
		m.holders, m.unmounting = nil, m.unmounting && m.change.running
		return verdict
	}
	// A new mount must be within reach before a working one is given up.
	mayGo := !m.wanted || l.drain.active || !verdict.Ready && verdict.Reason != snapshot.Mounting || l.newSourceKnown(m)
	if mayGo && !l.readOnly && l.mayStart(&m.change) {
		l.unmount(m)
	}
	switch {
	case !m.wanted:
		return l.departure(m)
	case m.unmounting:
		return health.Fault(snapshot.Mounting, "unmounting, to mount afresh", "")
	case change == "":
		return verdict
	}
	message := change + "; the remount waits until the mount is unused" + heldBy(m.holders)
	if m.failure.Reason != "" {
		message = change + "; the remount waits, because " + m.failure.Message
	}
	if !plan.SameData(m.record, m.asked) || m.place.Path != "" && m.place.Path != m.record.Path {
		// A new pod would get other files, or a bare directory.
		return health.Fault(snapshot.MountPointBusy, message, "stop what uses "+m.record.Path)
	}
	return degrade(verdict, snapshot.RemountPending, message)
}

// newSourceKnown reports whether the mount that would replace this one has a place and addresses.
func (l *loop) newSourceKnown(m *attachment) bool {
	if m.place.Path != "" && len(m.resolved.Servers) == 0 {
		l.resolve(m)
	}
	return m.place.Path != "" && len(m.resolved.Servers) > 0
}

func (l *loop) tendAdopted(m *attachment, verdict snapshot.Verdict) snapshot.Verdict {
	moved := m.place.Path != "" && m.place.Path != m.record.Path
	if m.leaving() && !m.wanted || m.wanted && (moved || m.asked.Source.String() != m.record.Source) {
		// It is somebody else's again.
		l.dropRecord(m)
		l.again()
	}
	if !m.wanted {
		return l.departure(m)
	}
	if missing := m.asked.ResourceOptions().Missing(m.entry.Options); len(missing) > 0 {
		return degrade(verdict, snapshot.OptionsDiffer, "mounted by someone else without "+strings.Join(missing, ", "))
	}
	return verdict
}

func (l *loop) tendUnwanted(m *attachment) snapshot.Verdict {
	if !m.leaving() && !m.readOnly && !l.readOnly {
		l.prepareDirectory(m)
	}
	switch {
	case m.change.running, l.mountIsStuck(m):
	case m.record.Owned && m.record.Instance.ID != "" && (l.network.stale || l.network.job.running) && l.stack.networkUp:
		// The next look at LNet tells whether the superblock has gone too.
	case m.record.Owned && slices.Contains(l.network.instances, m.record.Instance):
		verdict := l.departure(m)
		verdict.Message = m.record.Path + " is unmounted, but a container still holds the file system"
		return verdict
	default:
		l.forget(m)
	}
	return l.departure(m)
}

// mountIsStuck reports whether a mount that was given up may yet succeed.
func (l *loop) mountIsStuck(m *attachment) bool {
	return m.record.ID == 0 && m.record.Path != "" &&
		slices.ContainsFunc(l.host.Stuck(), func(child snapshot.StuckChild) bool { return child.Call == "mount "+m.record.Path })
}

// departure is the verdict on a file system that is not wanted now.
func (l *loop) departure(m *attachment) snapshot.Verdict {
	verdict := health.Fault(snapshot.Idle, "mounted on demand, and no pod here uses it", "")
	switch {
	case m.leaving():
		verdict = health.Fault(snapshot.Removing, "no longer wanted on this node", "")
	case m.resource.Spec.Maintenance:
		verdict = health.Fault(snapshot.Maintenance, "in maintenance", "set spec.maintenance to false when the work is done")
	}
	switch {
	case m.presence == plan.Absent || !m.record.Owned:
	case len(m.holders) > 0:
		verdict.Message += "; " + m.record.Path + " stays until it is unused" + heldBy(m.holders)
		verdict.Next = "stop what holds it"
	case m.failure.Reason != "":
		verdict.Message += "; " + m.failure.Message
		verdict.Next = m.failure.Next
	default:
		verdict.Message += "; unmounting " + m.record.Path
	}
	return verdict
}

func heldBy(holders []snapshot.Task) string {
	if len(holders) == 0 {
		return ""
	}
	return ", and is held by " + health.Tasks(holders)
}

func degrade(verdict snapshot.Verdict, reason snapshot.Reason, message string) snapshot.Verdict {
	verdict.Degraded = append(slices.Clip(verdict.Degraded), snapshot.Impairment{Reason: reason, Message: message})
	return verdict
}
