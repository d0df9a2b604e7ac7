package monitor

// An outage that is shorter than Lustre's timeouts leaves an import connected, and yet loses the requests that were in a
// socket when it ended. Lustre sends such a request again once it has timed out. But the threads that write data back
// look for timeouts only after a whole second with nothing else to do, so on a busy node the job can wait for ever.
// A new connection sends every unanswered request again, and so the agent asks for one.

import (
	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// carriesWork reports whether a job's requests may be on their way over the import.
func (t *target) carriesWork() bool { return t.State == lustre.Full && t.Kind != snapshot.MGS }

// canResend is false for someone else's mount, and where lockdown has closed the import's file, which lists its servers.
func (w *watch) canResend(t *target) bool {
	return w.mayBeAsked() && !w.isForeign() && len(t.Servers) > 0
}

// mustKeepSockets reports whether ending a server's sockets could lose a request that the agent cannot have sent again.
func (s *scheduler) mustKeepSockets(server *server) bool {
	// The imports of a superblock with no mount are not watched.
	keep := len(s.in.Detached) > 0
	s.eachTarget(func(w *watch, t *target) {
		keep = keep || t.Server == server.id && t.carriesWork() && !w.canResend(t)
	})
	return keep
}

// resendRequests acts once a target has replied again, so that the new connection takes no time.
func (s *scheduler) resendRequests(w *watch) {
	var due []*target
	for _, t := range w.targets {
		// A running ping may yet end a socket.
		if t.mayHaveLostRequests && !t.isLost() && w.canResend(t) && !s.running[ProbeID{kind: ping, server: t.Server}] {
			due = append(due, t)
		}
	}
	if len(due) == 0 || !s.isFreeAt(w.probe(resend), w.nextResendAt) {
		return
	}
	probe := action.Resend{FileSystem: w.subject.FileSystem, Mount: w.handle()}
	for _, t := range due {
		t.mayHaveLostRequests = false
		probe.Targets = append(probe.Targets, t.handle())
	}
	s.start(w.probe(resend), probe)
}

func (w *watch) afterResend(clock decide.Clock, result action.Resent) {
	w.nextResendAt = clock.After(promptPeriod)
	for _, imp := range result.NotTried {
		if t := w.byName[imp.Target]; t != nil {
			t.mayHaveLostRequests = true
		}
	}
}
