package monitor

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/lnet"
)

// insistEvery is how often a lost server is pinged though its port looks closed, in case only the agent's own
// connections are filtered.
const insistEvery = 30

// longestRest is the time between the pings of a lost server that is behind a router, or not on TCP. A router holds each
// in a buffer that other servers' I/O needs too, and on InfiniBand each lowers the health of this node's own interface.
const longestRest = 30 * time.Second

// staleSocketLife is how long a server keeps a connection that this node has lost: LNet's TCP keep-alive takes 55 s.
const staleSocketLife = time.Minute

// pingBase is the time from which the period of its pings counts. A server that is new to the agent waits its turn,
// behind any that is in doubt.
func (s *server) pingBase(period time.Duration) time.Time {
	if !s.hasAnswered {
		// Only a ping tells its other addresses.
		return s.pingedAt
	}
	base := latest(s.pingedAt, s.Heard)
	if s.recheckAt.After(base) {
		return earliest(base, s.recheckAt.Add(-period))
	}
	return base
}

// mayCrashKernel reports whether a ping that has to make a new connection is unsafe now.
//
// A server that still has the old connections refuses new ones as duplicates. After a few refusals, the TCP driver of
// Lustre 2.16 and later fails the ping with a positive error number. The ioctl takes that for a count of addresses, and
// follows a null pointer. Lustre's own requests are safe, so they are left to make the connection.
func (s *server) mayCrashKernel(in Input, started, linkFaultAt time.Time) bool {
	inDoubt := s.Lost || s.Misses > 0 || in.Now.Sub(linkFaultAt) < staleSocketLife
	heard := s.Heard
	if s.inUse && !s.hasAnswered {
		// A new agent cannot know what became of a mount's connections just before it started.
		inDoubt = true
		heard = latest(heard, started)
	}
	if !s.isDirect() || !inDoubt || in.Now.Sub(heard) >= staleSocketLife {
		return false
	}
	var major, minor int
	_, _ = fmt.Sscanf(in.ClientVersion, "%d.%d", &major, &minor) // An unknown version counts as an old one.
	return major > 2 || minor >= 16
}

// startPing returns the ping that suits what is known of the server.
func (s *server) startPing(now time.Time, port uint16) action.Ping {
	ping := action.Ping{Server: s.id}
	s.pings++
	s.excused = false
	if s.isDirect() {
		ping.Address = netip.AddrPortFrom(s.addresses[s.pings%len(s.addresses)], port)
	}
	switch {
	case !s.isDirect():
	case !s.Lost:
		ping.Method = action.DialIfSlow
	case s.pings%insistEvery != 0:
		ping.Method = action.DialFirst
	}
	s.Server = s.Ask(now)
	s.pingedAt = now
	return ping
}

// isMiss reports whether a ping that got no answer says anything about the server.
func (s *server) isMiss(now time.Time, result action.Pinged) bool {
	switch {
	case result.Port.IsClosed():
		return true
	case s.excused, result.Withheld:
		return false
	case result.Busy:
		// The ping that is stuck has been counted. It counts again only once a second one would have been missed too.
		return s.Lost || s.Misses > 0 && now.Sub(s.Asked) >= 2*action.PingDeadline
	}
	return result.NotSent == nil
}

func (m *Monitor) afterPing(clock decide.Clock, id ProbeID, result action.Pinged, out *Decision) {
	s := m.servers.byID[id.server]
	m.trouble = result.NotSent
	if m.wasStarved(id, health.PingTimeout) && !result.Answered {
		// Only what the kernel said counts, not a deadline of the agent's own.
		result.Withheld = result.Withheld || result.TimedOut || result.Busy
		if result.Port == lnet.PortDropped {
			result.Port = lnet.PortUntried
		}
	}
	switch {
	case s == nil:
	case result.Answered:
		s.rails = result.Addresses
		s.hasAnswered = true
		s.missedInARow = 0
		m.answered(s, clock.Now)
	case !s.isMiss(clock.Now, result):
		if s.Misses == 0 {
			s.Asked = time.Time{}
		}
		if result.Port == lnet.PortOpen {
			s.Port = lnet.PortOpen
		}
		s.notBefore = clock.After(time.Second)
	default:
		out.SuspectLNet = !s.Lost
		s.miss(clock, result.Port)
	}
}

func (s *server) miss(clock decide.Clock, port lnet.PortState) {
	s.Server = s.Miss(port)
	s.questioned = false
	if s.Lost {
		s.notBefore = clock.Now.Add(s.crowd.ProbeDelay(clock.Draw()))
	}
	s.missedInARow++
	if !s.isDirect() && s.missedInARow > 1 {
		s.restUntil = clock.After(min(time.Second<<min(s.missedInARow, 5), longestRest))
	}
}

// answered notes a reply from a server, to a ping or to a mount's own request.
func (m *Monitor) answered(s *server, now time.Time) {
	if s.Lost {
		m.eachTarget(func(w *watch, t *target) {
			if t.isTroubled() && slices.Contains(t.servers, s.id) {
				t.newsAt = now
				w.nextReadAt = time.Time{}
			}
		})
	}
	s.Server = s.Answer(now)
}
