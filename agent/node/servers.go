package node

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

const (
	// pingDeadline leaves a child time to start before a ping counts as missed.
	pingDeadline = health.PingTimeout + 1500*time.Millisecond
	// dialDelay spares a server that answers promptly the TCP connection, about which it logs a complaint.
	dialDelay = 300 * time.Millisecond
)

// server is a server that some mount depends on. All file systems on it share its probes.
type server struct {
	health.Server
	ping     job
	pingedAt time.Time
	pings    int
	// metadata marks a server without which some file system can do nothing.
	metadata bool
	// awaited marks one whose answer a mount waits for.
	awaited bool
}

func (l *loop) server(id nid.NID) *server {
	if l.servers[id] == nil {
		l.servers[id] = &server{ping: job{next: l.probeTurn(id)}}
	}
	return l.servers[id]
}

func (l *loop) serverHealth() map[nid.NID]health.Server {
	servers := make(map[nid.NID]health.Server, len(l.servers))
	for id, s := range l.servers {
		servers[id] = s.Server
	}
	return servers
}

// serversOf lists the servers that a mount depends on now, and tells which of them it cannot do without.
func (l *loop) serversOf(m *attachment) map[nid.NID]bool {
	servers := map[nid.NID]bool{}
	for _, imp := range m.watch.client.Imports {
		if imp.Server != (nid.NID{}) && !imp.Deactivated {
			servers[imp.Server] = servers[imp.Server] || imp.Kind == snapshot.MDT
		}
	}
	if len(servers) == 0 || m.presence == plan.Absent {
		for _, id := range l.network.status.Paths[m.serverSource().String()].Servers {
			servers[id] = true
		}
	}
	return servers
}

// judgeServers keeps the list of servers, reads their sockets where that may tell something, and declares the lost ones.
func (l *loop) judgeServers() {
	needed, overdue := map[nid.NID]bool{}, map[nid.NID]bool{}
	complete := l.network.status.Reason != ""
	for _, m := range l.mounts {
		w := m.watch
		complete = complete && (m.presence == plan.Absent || !w.readAt.IsZero())
		late := w.lookup.running && l.due(w.lookupBegun.Add(health.PingTimeout))
		for id, metadata := range l.serversOf(m) {
			needed[id], overdue[id] = needed[id] || metadata, overdue[id] || metadata && late
		}
	}
	suspicion := false
	for id, s := range l.servers {
		if _, isNeeded := needed[id]; !isNeeded && complete {
			s.ping.stop()
			delete(l.servers, id)
		}
	}
	for id, metadata := range needed {
		s := l.server(id)
		s.metadata, s.awaited = metadata, false
		if !s.Asked.IsZero() && !s.Lost {
			l.due(s.Asked.Add(health.SilenceLimit))
			suspicion = l.due(s.Asked.Add(health.Overdue)) || suspicion
		}
	}
	l.readSockets(suspicion)
	var lost []nid.NID
	for id, s := range l.servers {
		if s.Server = s.Judge(l.now, overdue[id]); s.Lost {
			lost = append(lost, id)
		}
	}
	slices.SortFunc(lost, func(a, b nid.NID) int { return strings.Compare(a.String(), b.String()) })
	if !slices.Equal(lost, l.store.Boot.Get().LostServers) {
		l.store.Boot.Update(func(boot *state.Boot) { boot.LostServers = lost })
	}
}

// readSockets is free on the network but walks all the host's sockets, so it is frequent only under suspicion.
func (l *loop) readSockets(suspicion bool) {
	period := calmPeriod
	if suspicion {
		period = 250 * time.Millisecond
	}
	if len(l.servers) == 0 || !l.due(l.prober.socketsAt.Add(period)) {
		return
	}
	l.prober.socketsAt = l.now
	l.due(l.now.Add(period))
	connections, err := l.host.Network.Connections(l.network.port)
	if err != nil {
		return
	}
	for id, s := range l.servers {
		if address, direct := l.directAddress(id); direct {
			connection, connected := connections[address.Addr()]
			if !connected {
				connection.Quiet = -1
			}
			s.Server = s.Observe(l.now, connection)
		}
	}
}

// directAddress returns the TCP address of a server that LNet dials itself, without a router.
func (l *loop) directAddress(id nid.NID) (netip.AddrPort, bool) {
	address, isIP := id.Addr()
	return netip.AddrPortFrom(address, l.network.port), isIP && slices.Contains(l.network.status.Direct, id.Net)
}

func (l *loop) ping(id nid.NID, s *server) {
	address, direct := l.directAddress(id)
	// Now and then LNet is asked even though the port looks closed, in case only the agent's own connections are filtered.
	lost, unknown, insist := s.Lost, s.Heard.IsZero() || s.awaited || s.Misses > 0, s.pings%30 == 29
	s.Server, s.pingedAt = s.Ask(l.now), l.now
	s.pings++
	l.due(l.now.Add(health.Overdue))
	l.startRoutine(&s.ping, pingDeadline+time.Second, func(ctx context.Context) func() {
		var answered bool
		var port lnet.PortState
		switch {
		case direct && lost && !insist:
			answered, port = l.dialThenPing(ctx, id, address)
		case direct && unknown && !lost:
			answered, port = l.pingAndDial(ctx, id, address)
		default:
			answered = l.answers(ctx, id)
		}
		return func() {
			if !answered {
				// The fault may be on this side, in a way that raised no event.
				l.network.stale = l.network.stale || s.Misses == 0
				if s.Server = s.Miss(port); s.Lost {
					s.ping.next = l.probeTurn(id)
				}
				return
			}
			l.answered(s)
		}
	})
}

func (l *loop) answered(s *server) {
	if s.Lost {
		for _, m := range l.mounts {
			m.watch.read.next = time.Time{}
		}
	}
	s.Server = s.Answer(l.now)
}

func (l *loop) answers(ctx context.Context, id nid.NID) bool {
	ctx, cancel := context.WithTimeout(ctx, pingDeadline)
	defer cancel()
	begun := time.Now()
	err := l.host.Network.Ping(ctx, id, health.PingTimeout)
	l.log.Debug("ping", "server", id, "took", time.Since(begun), "error", err)
	return err == nil
}

func (l *loop) dial(ctx context.Context, address netip.AddrPort, timeout time.Duration) lnet.PortState {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	port := l.host.Network.Dial(ctx, address)
	l.log.Debug("dial", "server", address, "port", port)
	return port
}

// dialThenPing looks for a lost server's return. Pinging a dead one would only drive LNet and TCP deeper into their back-off.
func (l *loop) dialThenPing(ctx context.Context, id nid.NID, address netip.AddrPort) (bool, lnet.PortState) {
	port := l.dial(ctx, address, time.Second)
	if port != lnet.PortOpen {
		return false, port
	}
	if !l.readOnly {
		if err := l.host.Network.ResetStalled(address); err != nil {
			l.log.Debug("stalled connections stay", "server", id, "cause", err)
		}
	}
	return l.answers(ctx, id), port
}

// pingAndDial asks a server that is new or in doubt. If the ping is slow, a TCP connection tells a dropped port from a refused one.
func (l *loop) pingAndDial(ctx context.Context, id nid.NID, address netip.AddrPort) (bool, lnet.PortState) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pinged, dialled := make(chan bool, 1), make(chan lnet.PortState, 1)
	go func() { pinged <- l.answers(ctx, id) }()
	go func() {
		select {
		case <-time.After(dialDelay):
			dialled <- l.dial(ctx, address, health.PingTimeout)
		case <-ctx.Done():
			dialled <- lnet.PortUntried
		}
	}()
	if <-pinged {
		return true, lnet.PortUntried
	}
	return false, <-dialled
}

// serversAsked reports whether each server that an earlier agent found lost has been tried again.
// A single look, as by the doctor, has no later chance and waits for every server.
func (l *loop) serversAsked() bool {
	for _, s := range l.servers {
		if s.Lost && s.Misses == 0 || l.once && l.readOnly && !s.Lost && s.Heard.IsZero() {
			return false
		}
	}
	return true
}
