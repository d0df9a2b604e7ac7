package monitor

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/plan"
)

// insistEvery is how often a lost server is pinged though its port looks closed, in case only the agent's own
// connections are filtered.
const insistEvery = 30

// staleSocketLife is how long a server keeps a connection that this node has lost: LNet's TCP keep-alive takes 55 s.
const staleSocketLife = time.Minute

// server is a server that some mount depends on. All file systems on it share its probes.
type server struct {
	health.Server
	id nid.NID

	// These are set anew in each turn.
	needed bool
	// metadata marks a server without which some file system can do nothing.
	metadata bool
	// awaited marks one whose answer a mount waits for.
	awaited bool
	// direct marks one that LNet dials itself, without a router.
	direct bool
	// crowd is the largest that may be asking it too.
	crowd plan.Crowd

	pings int
	// excused marks a running ping that was sent while LNet could not send.
	excused  bool
	pingedAt time.Time
	// overdueSince is the Asked of the last silence for which LNet was suspected.
	overdueSince time.Time
	// notBefore spreads a crowd's probes of a server that is new or lost.
	notBefore time.Time
}

// servers is the set of them.
type servers struct {
	// list is in order, so that the choice between two probes never depends on chance.
	list []*server
	byID map[nid.NID]*server
	// health is each one's state as of the last judgement.
	health    map[nid.NID]health.Server
	socketsAt time.Time
}

func newServers() servers {
	return servers{byID: map[nid.NID]*server{}, health: map[nid.NID]health.Server{}}
}

func (set *servers) add(id nid.NID, notBefore time.Time) *server {
	s := &server{id: id, notBefore: notBefore}
	at, _ := slices.BinarySearchFunc(set.list, id.String(), func(other *server, name string) int {
		return cmp.Compare(other.id.String(), name)
	})
	set.list = slices.Insert(set.list, at, s)
	set.byID[id] = s
	return s
}

// need marks a server as needed in this turn.
func (set *servers) need(in Input, need serverNeed, crowd plan.Crowd) *server {
	s := set.byID[need.id]
	if s == nil {
		s = set.add(need.id, in.Now.Add(crowd.ProbeDelay(in.Draw())))
	}
	_, isIP := s.id.Addr()
	s.needed = true
	s.metadata = s.metadata || need.metadata
	s.direct = isIP && slices.Contains(in.LNet.Direct, s.id.Net)
	s.crowd = max(s.crowd, crowd)
	return s
}

func (set *servers) clearNeeds() {
	for _, s := range set.list {
		s.needed, s.metadata, s.awaited, s.crowd = false, false, false, 0
	}
}

func (set *servers) dropUnneeded() {
	set.list = slices.DeleteFunc(set.list, func(s *server) bool {
		if !s.needed {
			delete(set.byID, s.id)
			delete(set.health, s.id)
		}
		return !s.needed
	})
}

// judge declares the lost servers. Overdue marks those that a lookup has long been waiting for.
func (set *servers) judge(now time.Time, overdue map[nid.NID]bool) {
	for _, s := range set.list {
		s.Server = s.Judge(now, overdue[s.id])
		set.health[s.id] = s.Server
	}
}

// underSuspicion reports whether a probe is overdue, and asks for a turn when one would be.
func (set *servers) underSuspicion(clock decide.Clock, out *Decision) (suspicion bool) {
	for _, s := range set.list {
		if s.Asked.IsZero() || s.Lost {
			continue
		}
		if overdueAt := s.Asked.Add(health.Overdue); clock.Due(overdueAt) {
			suspicion = true
			out.SuspectLNet = out.SuspectLNet || s.overdueSince != s.Asked
			s.overdueSince = s.Asked
		} else {
			out.WakeBy(overdueAt)
		}
		if silentAt := s.Asked.Add(health.SilenceLimit); !clock.Due(silentAt) {
			out.WakeBy(silentAt)
		}
	}
	return suspicion
}

func (set *servers) observe(read action.SocketsRead) {
	if read.Err != nil {
		return
	}
	for _, s := range set.list {
		if !s.direct {
			continue
		}
		address, _ := s.id.Addr()
		connection, connected := read.Connections[address]
		if !connected {
			connection.Quiet = -1
		}
		s.Server = s.Observe(read.At, connection)
	}
}

// Excuse forgets the servers' recent silence, because LNet had given up a link of this node's.
// A port that is closed is still evidence, since the agent's own connections do not go through LNet.
func (m *Monitor) Excuse() {
	for _, s := range m.servers.list {
		if !s.Lost && !s.Port.IsClosed() {
			s.Server = health.Server{Heard: s.Heard, Returned: s.Returned}
			s.excused = m.running[ProbeID{kind: ping, server: s.id}]
		}
	}
}

// mayCrashKernel reports whether a ping that has to make a new connection is unsafe now.
//
// A server that still has the old connections refuses new ones as duplicates. After a few refusals, the TCP driver of
// Lustre 2.16 and later fails the ping with a positive error number. The ioctl takes that for a count of addresses, and
// follows a null pointer. Lustre's own requests are safe, so they are left to make the connection.
func (s *server) mayCrashKernel(in Input, linkFaultAt time.Time) bool {
	inDoubt := s.Lost || s.Misses > 0 || in.Now.Sub(linkFaultAt) < staleSocketLife
	if !s.direct || !inDoubt || in.Now.Sub(s.Heard) >= staleSocketLife {
		return false
	}
	var major, minor int
	_, _ = fmt.Sscanf(in.ClientVersion, "%d.%d", &major, &minor) // An unknown version counts as an old one.
	return major > 2 || minor >= 16
}

// startPing returns the ping that suits what is known of the server.
func (s *server) startPing(now time.Time, port uint16) action.Ping {
	address, _ := s.id.Addr()
	ping := action.Ping{Server: s.id, Address: netip.AddrPortFrom(address, port)}
	s.pings++
	s.excused = false
	switch {
	case !s.direct:
	case s.Lost && s.pings%insistEvery != 0:
		ping.Method = action.DialFirst
	case !s.Lost && (s.Heard.IsZero() || s.awaited || s.Misses > 0):
		ping.Method = action.DialIfSlow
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

func (m *Monitor) afterPing(clock decide.Clock, id nid.NID, result action.Pinged, out *Decision) {
	s := m.servers.byID[id]
	m.trouble = result.NotSent
	switch {
	case s == nil:
	case result.Answered:
		m.answered(s, clock.Now)
	case !s.isMiss(clock.Now, result):
		if s.Misses == 0 {
			s.Asked = time.Time{}
		}
		s.notBefore = clock.After(time.Second)
	default:
		out.SuspectLNet = !s.Lost
		s.Server = s.Miss(result.Port)
		if s.Lost {
			s.notBefore = clock.Now.Add(s.crowd.ProbeDelay(clock.Draw()))
		}
	}
}

func (m *Monitor) answered(s *server, now time.Time) {
	if s.Lost {
		for _, w := range m.watches {
			w.nextReadAt = time.Time{}
		}
	}
	s.Server = s.Answer(now)
}
