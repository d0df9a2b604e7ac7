package monitor

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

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
	// inUse marks one that a target was last on, and partner one that a target in trouble is on or may move to.
	inUse, partner bool
	// addresses are those that LNet dials itself, without a router.
	addresses []netip.Addr
	// onePath means that one TCP address, reached from one interface, is the only way to it.
	onePath bool
	// crowd is the largest that may be asking it too.
	crowd plan.Crowd

	// rails are all its addresses, once it has answered a ping.
	rails               []nid.NID
	hasAnswered         bool
	pings, missedInARow int
	// excused marks a running ping that was sent while LNet could not send.
	excused  bool
	pingedAt time.Time
	// overdueSince is the Asked of the last silence for which LNet was suspected.
	overdueSince time.Time
	// notBefore spreads a crowd's probes of a server that is new or lost.
	notBefore time.Time
	// restUntil spaces out the missed pings that have no cheap TCP connection to go first.
	restUntil time.Time
	// recheckAt is when it is to be pinged out of turn.
	recheckAt time.Time
	// questioned means that a mount has sent it a request since its last missed ping.
	questioned    bool
	pingTargetsAt time.Time
}

func (s *server) isDirect() bool { return len(s.addresses) > 0 }

// findPaths works out how LNet reaches the server. The NID that an import names is the server's first, and need not be
// on a network that this node has.
func (s *server) findPaths(status plan.LNetStatus) {
	rails := s.rails
	if !slices.Contains(rails, s.id) {
		rails = append([]nid.NID{s.id}, rails...)
	}
	s.addresses = s.addresses[:0]
	paths := 0
	for _, rail := range rails {
		network := rail.Net.String()
		for _, ni := range status.Interfaces {
			if ni.NID != "" && ni.Network == network {
				paths++
			}
		}
		if slices.ContainsFunc(status.Routes, func(route snapshot.Route) bool { return route.Network == network }) {
			paths++
		}
		if address, isIP := rail.Addr(); isIP && slices.Contains(status.Direct, rail.Net) {
			s.addresses = append(s.addresses, address)
		}
	}
	s.onePath = paths == 1 && s.isDirect()
}

// servers is the set of them.
type servers struct {
	// list is in order, so that the choice between two probes never depends on chance.
	list []*server
	byID map[nid.NID]*server
	// health is each one's state as of the last judgement.
	health    map[nid.NID]health.Server
	socketsAt time.Time
	readCost  time.Duration
	// bytes is the sockets' traffic as of bytesAt. Until trafficUntil the node counts as doing I/O.
	bytes                 uint64
	bytesAt, trafficUntil time.Time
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
	if !s.needed {
		s.findPaths(in.LNet)
	}
	s.needed = true
	s.inUse = s.inUse || need.inUse
	s.partner = s.partner || need.partner
	s.metadata = s.metadata || need.metadata
	s.crowd = max(s.crowd, crowd)
	return s
}

func (set *servers) clearNeeds() {
	for _, s := range set.list {
		s.needed, s.metadata, s.awaited, s.inUse, s.partner = false, false, false, false, false
		s.crowd = 0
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

// judge declares the lost servers. Failing marks those for which a mount's own requests have been waiting too long.
func (set *servers) judge(in Input, failing map[nid.NID]bool) {
	for _, s := range set.list {
		if s.inUse {
			s.Server = s.JudgeInUse(in.Now, s.onePath, failing[s.id])
		} else {
			s.Server = s.Judge(in.Now, failing[s.id])
		}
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
			suspicion = suspicion || s.isDirect()
			out.SuspectLNet = out.SuspectLNet || s.overdueSince != s.Asked
			s.overdueSince = s.Asked
		} else {
			out.WakeBy(overdueAt)
		}
		for _, limit := range []time.Duration{health.QuickSilenceLimit, health.SilenceLimit, health.LookupTimeout} {
			if silentAt := s.Asked.Add(limit); !clock.Due(silentAt) {
				out.WakeBy(silentAt)
			}
		}
	}
	return suspicion
}

func (set *servers) observe(read action.SocketsRead) {
	if read.Err != nil {
		return
	}
	var bytes uint64
	for _, s := range set.list {
		if s.isDirect() {
			connection := s.connection(read.Connections)
			s.Server = s.Observe(read.At, connection)
			bytes += connection.Bytes
		}
	}
	// The agent's own probes and Lustre's pings stay below this.
	const bytesPerSecond, trafficMemory = 4 << 10, 30 * time.Second
	if bytes > set.bytes && float64(bytes-set.bytes) >= bytesPerSecond*max(read.At.Sub(set.bytesAt).Seconds(), 1) {
		set.trafficUntil = read.At.Add(trafficMemory)
	}
	set.bytes = bytes
	set.bytesAt = read.At
	set.readCost = read.Took
}

// connection sums up the sockets to all the server's addresses.
func (s *server) connection(byAddress map[netip.Addr]lnet.Connection) lnet.Connection {
	sum := lnet.Connection{Quiet: -1}
	for _, address := range s.addresses {
		connection, connected := byAddress[address]
		if !connected {
			continue
		}
		if connection.Quiet >= 0 && (sum.Quiet < 0 || connection.Quiet < sum.Quiet) {
			sum.Quiet = connection.Quiet
		}
		sum.Stalled = sum.Stalled || connection.Stalled
		sum.Unanswered = max(sum.Unanswered, connection.Unanswered)
		sum.Bytes += connection.Bytes
	}
	return sum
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
