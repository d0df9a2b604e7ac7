package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/agent/mount"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/profile"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

const (
	// mountTimeout outlasts the kernel's walk through dead failover servers.
	mountTimeout = 3 * time.Minute
	// freshAnswer is how recently the MGS must have answered for a mount to be tried.
	freshAnswer = 5 * time.Second
)

func pending(message string) snapshot.Verdict { return health.Fault(snapshot.Mounting, message, "") }

// tendWanted walks the chain that leads to a mount, and returns the first link that does not hold yet:
// directory, name, modules, route, port and ping, mount. A mount against an absent server would block for minutes and say nothing.
func (l *loop) tendWanted(m *attachment) snapshot.Verdict {
	waiting := func(message string) snapshot.Verdict {
		if m.failure.Reason != "" {
			return m.failure
		}
		return pending(message)
	}
	if m.mounting {
		return l.whileMounting(m, waiting("mounting"))
	}
	if m.record.ID != 0 {
		l.dropRecord(m)
	}
	entry, occupied := l.table.At(m.place.Path)
	if !l.prepareDirectory(m) && !occupied {
		return waiting("preparing " + m.asked.Root)
	}
	if len(m.asked.Source.Servers) == 0 {
		return awaitingFSx(m)
	}
	if !l.resolve(m) {
		return waiting("resolving the servers' names")
	}
	if occupied {
		return l.adopt(m, entry)
	}
	answering, verdict := l.reachMGS(m)
	switch {
	case verdict.Reason == snapshot.Mounting && m.failure.Reason != "":
		return m.failure
	case verdict.Reason != "":
		return verdict
	case l.readOnly:
		return health.Fault(snapshot.NotMounted, fmt.Sprintf("%s answers, but nothing is mounted at %s", answering, m.asked.Root),
			"run the agent, without --observe-only, to mount it")
	case l.mayStart(&m.change):
		l.mount(m, plan.LiveFirst(m.resolved, func(id nid.NID) bool { return id == answering }))
	}
	return waiting("mounting")
}

func awaitingFSx(m *attachment) snapshot.Verdict {
	message := "the controller has not yet found the file system's DNS name and mount name"
	if status := m.resource.Status.FSx; status != nil {
		message = cmp.Or(status.Message, message)
	}
	return health.Fault(snapshot.WaitingForSource, message, "check that the controller runs with FSx turned on, or give spec.fsx.dnsName and mountName")
}

func (l *loop) adopt(m *attachment, entry mount.Entry) snapshot.Verdict {
	if !entry.IsLustre() || !plan.SameSource(m.resolved.String(), entry) && !plan.SameSource(m.asked.Source.String(), entry) {
		return health.Fault(snapshot.MountPointBusy, fmt.Sprintf("%s (%s) is mounted at %s", entry.Source, entry.Type, entry.Path),
			"unmount it, or choose another mountRoot; the agent never undoes a mount that it did not make")
	}
	l.editRecord(m, func(r *state.Mount) {
		*r = state.Mount{Path: entry.Path, Source: m.asked.Source.String(), Device: entry.Source, ID: entry.ID}
	})
	l.again()
	return pending("adopting the mount at " + entry.Path)
}

// reachMGS returns the first MGS address that answers, or else a verdict.
func (l *loop) reachMGS(m *attachment) (nid.NID, snapshot.Verdict) {
	blocked := func(cause snapshot.Verdict) (nid.NID, snapshot.Verdict) {
		return nid.NID{}, health.Fault(snapshot.LNetNotReady, cause.Message, cause.Next)
	}
	loaded, status := l.stack.result, l.network.status
	path, planned := status.Paths[m.resolved.String()]
	switch {
	case l.stack.startFault.Reason != "":
		return blocked(l.stack.startFault)
	case loaded.Reason != "" && !loaded.Ready:
		return blocked(loaded.Verdict)
	case !planned && status.Reason == snapshot.LNetFailed:
		return blocked(status.Verdict)
	case l.drain.active:
		return nid.NID{}, health.Fault(snapshot.Mounting, "waiting while the modules or LNet are replaced", "wait; that starts once every other mount call has returned")
	case !planned:
		return nid.NID{}, pending("waiting for the modules and LNet")
	case status.Incomplete.Reason != "":
		return blocked(status.Incomplete)
	case len(path.Servers) == 0:
		return blocked(path.Fault)
	}
	if fsx := m.resource.Status.FSx; fsx != nil {
		if err := profile.FSxCompatible(loaded.Version, fsx.LustreVersion); err != nil {
			return nid.NID{}, health.Fault(snapshot.VersionIncompatible, err.Error(), "upgrade the file system, or use a node image with another client")
		}
	}
	for _, id := range path.Servers {
		switch s := l.server(id); {
		case s.Lost:
		case !l.hasTurn(m):
			return nid.NID{}, health.Fault(snapshot.Mounting, "waiting its turn, as many nodes are mounting", "wait; that takes a minute at most")
		case l.now.Sub(s.Heard) > freshAnswer && !m.change.next.After(l.now), s.Heard.IsZero():
			s.awaited = true
			return nid.NID{}, pending("waiting for " + id.String() + " to answer")
		case loaded.Reason == "":
			return nid.NID{}, pending("loading the modules")
		default:
			return id, snapshot.Verdict{}
		}
	}
	if m.turn = (time.Time{}); !m.unreached {
		m.unreached = true
		l.again()
	}
	// The servers may have moved.
	if l.due(m.resolvedAt.Add(30*time.Second)) && slices.ContainsFunc(m.asked.Source.NIDs(), nid.NID.IsName) && l.mayStart(&m.change) {
		l.startResolve(m)
	}
	return nid.NID{}, health.Unreachable(path.Servers, l.serverHealth(), l.network.port)
}

func (l *loop) mount(m *attachment, source nid.Source) {
	asked, earlier := m.asked, m.failure
	request := mount.Request{Source: source.String(), Path: m.place.Path, Flags: asked.Options.Flags(), Data: asked.Options.Data()}
	if !l.mountIsStuck(m) {
		l.editRecord(m, func(r *state.Mount) {
			*r = state.Mount{Owned: true, Path: request.Path, Source: asked.Source.String(), Options: asked.Options.List(), Device: request.Source}
		})
	}
	m.mounting, m.changeBegun = true, l.now
	m.counters.MountAttempts++
	l.start(&m.change, mountTimeout, func(ctx context.Context) func() {
		var log []string
		err := l.step(m.name, describeMount(request.Source, request.Path), func() (err error) {
			log, err = l.host.Mounts.Mount(ctx, request)
			return err
		})
		unknownOutcome := ctx.Err() != nil || errors.Is(err, isolate.ErrBusy)
		return func() {
			m.mounting, l.tableRead = false, time.Time{}
			m.counters.LastMountSeconds = l.now.Sub(m.changeBegun).Seconds()
			switch {
			case err == nil:
				m.startOver()
				l.event(false, snapshot.Mounted, m.name, fmt.Sprintf("mounted %s at %s", request.Source, request.Path))
				return
			case !unknownOutcome:
				l.dropRecord(m)
			}
			if m.watch.stop(); errors.Is(err, context.Canceled) {
				return
			}
			m.counters.MountFailures++
			longest := time.Minute
			if unknownOutcome {
				longest = 5 * time.Second
			}
			l.fail(m, longest, health.Diagnose(health.Attempt{Source: source, Err: err, KernelLog: log, UnknownOptions: asked.Options.Unknown(), Earlier: earlier}))
		}
	})
}

func describeMount(source, path string) string { return fmt.Sprintf("mount %s at %s", source, path) }

func (l *loop) fail(m *attachment, longestWait time.Duration, verdict snapshot.Verdict) {
	m.failure, m.change.next = verdict, l.backOff(m.failures, longestWait)
	m.failures++
}
