// Package health turns observations into verdicts. It is pure: time is an argument.
package health

import (
	"time"

	"github.com/lustre-agent/lustre-agent/agent/lnet"
)

const (
	// PingTimeout is far above a loaded network's round trip, and allows for several lost packets.
	PingTimeout = 2 * time.Second
	// Overdue is how long a probe may go unanswered before the server is looked at more closely.
	Overdue = time.Second
	// SilenceLimit is how long a server must stay silent, while being asked, to be lost.
	SilenceLimit = 4 * time.Second
	// QuickSilenceLimit takes its place when the server's kernel is silent too, to old connections and to new ones.
	QuickSilenceLimit = 2400 * time.Millisecond
	// returnWindow is how long after a server's return its targets may take to connect and still be called recovering.
	returnWindow = 90 * time.Second
)

// Server is what is known of one server's liveness. The zero value is a server that has not been asked.
type Server struct {
	// Heard is the last time that it answered a probe or sent data.
	Heard time.Time
	// Asked is when the oldest probe that is still unanswered was sent.
	Asked   time.Time
	Misses  int
	Stalled bool
	// resending means that TCP has been sending the same data for a second. With long round trips that comes before Stalled.
	resending bool
	// Connected means that LNet has a TCP connection to it.
	Connected bool

	Lost  bool
	Port  lnet.PortState
	drops int
	// Returned is when it last stopped being lost.
	Returned time.Time
}

// Ask notes that a probe was sent.
func (s Server) Ask(now time.Time) Server {
	if s.Asked.IsZero() {
		s.Asked = now
	}
	return s
}

// Answer notes that a probe was answered. Nothing else ends a loss: data alone does not show that the server can hear us.
func (s Server) Answer(now time.Time) Server {
	if s.Lost {
		s.Returned = now
	}
	return Server{Heard: now, Connected: s.Connected, Returned: s.Returned}
}

// Miss notes an unanswered ping, and what a TCP connection met if one was tried.
func (s Server) Miss(port lnet.PortState) Server {
	s.Misses++
	switch {
	case port == lnet.PortDropped && s.Port == lnet.PortRefused && s.drops < 3:
		// Refusals are rate-limited, so a few that go missing change nothing.
		s.drops++
	case port != lnet.PortUntried:
		s.Port, s.drops = port, 0
	}
	// A server that has never answered gets no benefit of the doubt: no mount depends on it yet.
	s.Lost = s.Lost || s.Heard.IsZero() && s.Port.IsClosed()
	return s
}

// Observe takes in the state of LNet's sockets. Data from the server excuses pings that were stuck behind heavy I/O.
func (s Server) Observe(now time.Time, connection lnet.Connection) Server {
	s.Stalled = connection.Stalled
	s.resending = connection.Unanswered >= time.Second
	s.Connected = connection.Quiet >= 0
	if s.Connected {
		s = s.HeardAgo(now, connection.Quiet)
	}
	// What TCP sends again is a question too, and the earliest sign of a server that fails under I/O.
	if connection.Unanswered > 0 && connection.Quiet >= connection.Unanswered {
		s = s.Ask(now.Add(-connection.Unanswered))
	}
	return s
}

// HeardAgo notes that the server sent something, which excuses its silence up to then. It does not end a loss.
func (s Server) HeardAgo(now time.Time, quiet time.Duration) Server {
	heard := now.Add(-quiet)
	if s.Lost || !heard.After(s.Heard) {
		return s
	}
	s.Heard = heard
	if !s.Asked.IsZero() && heard.After(s.Asked) {
		s.Asked = heard
		if quiet < PingTimeout {
			s.Misses, s.Port = 0, lnet.PortUntried
		}
	}
	return s
}

// Judge declares the server lost once it has been silent for long enough and two separate signs agree.
// It is for a server that no mount is connected to. [Server.JudgeInUse] asks for more.
func (s Server) Judge(now time.Time, lookupOverdue bool) Server {
	signs := s.Misses
	for _, sign := range []bool{s.Stalled, s.Port.IsClosed(), lookupOverdue} {
		if sign {
			signs++
		}
	}
	s.Lost = s.Lost || !s.Asked.IsZero() && now.Sub(s.Asked) >= SilenceLimit && signs >= 2
	return s
}

// JudgeInUse declares a server lost that a mount is connected to. Missed pings are never enough: a busy server answers
// late, and a ping can sit on one dead rail or router while LNet works around that.
//
// Where one TCP address is the only way to the server, its kernel must be silent or refuse too. Otherwise the
// mount's own requests must fail.
func (s Server) JudgeInUse(now time.Time, onePath, requestsFail bool) Server {
	if s.Lost || s.Asked.IsZero() || s.Misses == 0 {
		return s
	}
	// A busy server can drop new connections while it keeps the old.
	shut := s.Port.IsClosed() && (s.Stalled || s.resending || !s.Connected)
	silence := now.Sub(s.Asked)
	s.Lost = onePath && shut && silence >= QuickSilenceLimit ||
		onePath && (s.Stalled || s.Port == lnet.PortRefused) && silence >= SilenceLimit ||
		requestsFail && silence >= LookupTimeout
	return s
}

// Suspect reports whether the server may be gone and deserves the next probe.
func (s Server) Suspect(now time.Time) bool {
	return !s.Lost && (s.Stalled || s.Misses > 0 || !s.Asked.IsZero() && now.Sub(s.Asked) >= Overdue)
}

// JustReturned reports whether the server is back from a loss that its targets may not have got over yet.
func (s Server) JustReturned(now time.Time) bool {
	return !s.Lost && !s.Returned.IsZero() && now.Sub(s.Returned) < returnWindow
}
