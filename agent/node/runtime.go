package node

import (
	"context"
	"slices"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// containerRuntime is what the loop knows of how pods' volumes are labelled.
type containerRuntime struct {
	// ask is nil while the agent gives pods no volumes.
	ask      func(context.Context) (relabels bool, err error)
	question chore
	// answered means that relabels is the runtime's last answer.
	answered bool
	relabels bool
	err      error
}

// matters reports whether the kubelet would ask the runtime to relabel a volume of the mount.
func (r *containerRuntime) matters(m *member) bool {
	return r.ask != nil && m.group.wanted && m.Phase.InTable() && slices.Contains(m.Entry.Options, "seclabel")
}

// keepFresh asks the runtime again and again, for as long as its answer matters to a mount.
func (r *containerRuntime) keepFresh(e *env, f *fileSystems) {
	needed := false
	for m := range f.members {
		needed = needed || r.matters(m)
	}
	if !needed || !r.question.isDue(e) {
		return
	}
	e.calls.start(&r.question.call, action.AskRuntime{Ask: r.ask}, func(result action.Result) {
		answer := result.(action.RuntimeAnswer)
		r.question.retry.At = e.After(decide.CalmPeriod)
		r.err = answer.Err
		// A runtime that is restarting has not changed its mind.
		if answer.Err == nil {
			r.answered = true
			r.relabels = answer.Relabels
		}
	})
}

// verdict says why pods cannot have a mount for the sake of its SELinux labels. It has no reason if they can.
func (r *containerRuntime) verdict(m *member) snapshot.Verdict {
	cause := "the container runtime would relabel every file for each new pod"
	switch {
	case !r.matters(m), r.answered && !r.relabels:
		return snapshot.Verdict{}
	case !r.answered && r.err == nil:
		return decide.Pending("asking the container runtime whether it relabels volumes")
	case !r.answered:
		cause = "the container runtime may relabel every file for each new pod (" + r.err.Error() + ")"
	}
	return health.Fault(snapshot.WouldBeRelabelled, m.Record.Path+" takes SELinux labels, and "+cause, labelAdvice(m))
}

func labelAdvice(m *member) string {
	switch context := m.group.spec.DefaultContext; {
	case context == "":
		return "add context= to spec.mountOptions, with a label that containers may use, and leave out defcontext="
	case m.Record.Owned:
		return "wait; the agent mounts it again with context=" + context
	default:
		return "add context=" + context + " where the mount is made, as in /etc/fstab, and mount it again; or unmount it and let the agent mount"
	}
}
