package node

import (
	"context"
	"slices"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// containerRuntime is what the loop knows of how pods' volumes are labelled.
type containerRuntime struct {
	// ask is nil while the agent gives pods no volumes.
	ask func(context.Context) (relabels bool, err error)
	job job
	// answered means that relabels is the runtime's last answer.
	answered bool
	relabels bool
	err      error
}

// ServeVolumes tells the agent that pods get binds of its mounts, and how to learn whether the container runtime
// would relabel their files. From then on, a mount that would be relabelled is not ready.
func (a *Agent) ServeVolumes(runtimeRelabels func(context.Context) (bool, error)) {
	a.tell(func(n *news) { n.runtimeRelabels = runtimeRelabels })
}

// dependsOnRuntime reports whether the kubelet would ask the runtime to relabel a volume of the mount.
func (l *loop) dependsOnRuntime(m *attachment) bool {
	return l.runtime.ask != nil && m.wanted && m.presence == plan.Present && slices.Contains(m.entry.Options, "seclabel")
}

// askRuntime keeps the runtime's answer fresh for as long as a mount depends on it.
func (l *loop) askRuntime() {
	r := &l.runtime
	if !slices.ContainsFunc(l.sortedMounts(), l.dependsOnRuntime) || !l.mayStart(&r.job) {
		return
	}
	ask := r.ask
	l.start(&r.job, callTimeout, func(ctx context.Context) func() {
		relabels, err := ask(ctx)
		return func() {
			r.job.next = l.after(calmPeriod)
			r.err = err
			// A runtime that is restarting has not changed its mind.
			if err == nil {
				r.answered = true
				r.relabels = relabels
			}
		}
	})
}

// labelVerdict says why pods cannot have a mount for the sake of its SELinux labels. It has no reason if they can.
func (l *loop) labelVerdict(m *attachment) snapshot.Verdict {
	r := &l.runtime
	cause := "the container runtime would relabel every file for each new pod"
	switch {
	case !l.dependsOnRuntime(m), r.answered && !r.relabels:
		return snapshot.Verdict{}
	case !r.answered && r.err == nil:
		return pending("asking the container runtime whether it relabels volumes")
	case !r.answered:
		cause = "the container runtime may relabel every file for each new pod (" + r.err.Error() + ")"
	}
	return health.Fault(snapshot.WouldBeRelabelled, m.record.Path+" takes SELinux labels, and "+cause, labelAdvice(m))
}

func labelAdvice(m *attachment) string {
	switch context := m.asked.DefaultContext; {
	case context == "":
		return "add context= to spec.mountOptions, with a label that containers may use, and leave out defcontext="
	case m.record.Owned:
		return "stop what uses the mount; the agent then mounts it again with context=" + context
	default:
		return "add context=" + context + " where the mount is made, as in /etc/fstab, and mount it again; or unmount it and let the agent mount"
	}
}
