package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// network has one link, eth0, with a route to everywhere.
type network struct{ process }

const linkName = "eth0"

func (n network) Observe(ctx context.Context, destinations []netip.Addr) (lnet.State, error) {
	return call(ctx, n.process, CallObserve, "", func(s *State) (lnet.State, error) {
		state := lnet.State{
			Started: s.Started, Interfaces: slices.Clone(s.Interfaces), Routes: slices.Clone(s.Routes), Egress: map[netip.Addr]string{},
			Links: []lnet.Link{{Name: linkName, Index: 2, Up: !s.LinkDown, Addresses: []netip.Prefix{s.Address}}},
		}
		for i := range state.Interfaces {
			state.Interfaces[i].GivenUp = s.LinkGivenUp
		}
		if s.PodLink.IsValid() {
			state.Links = append(state.Links, lnet.Link{Name: "pod0", Index: 3, Up: true, Addresses: []netip.Prefix{s.PodLink}})
		}
		for _, destination := range destinations {
			if !s.LinkDown {
				state.Egress[destination] = linkName
			}
		}
		state.Traffic.SentMessages = uint64(s.Probes)
		return state, nil
	})
}

func (n network) Start(ctx context.Context, _ bool) error {
	return do(ctx, n.process, CallStart, "", func(s *State) error {
		if !slices.Contains(s.Modules, "lnet") {
			return syscall.ENOENT
		}
		s.Started = true
		return nil
	})
}

func (n network) Stop(ctx context.Context) error {
	return do(ctx, n.process, "stop", "", func(s *State) error {
		s.Started, s.Interfaces, s.Routes = false, nil, nil
		return nil
	})
}

func (n network) AddInterface(ctx context.Context, ni lnet.NewInterface) error {
	return do(ctx, n.process, CallAddInterface, "", func(s *State) error {
		switch {
		case !s.Started || ni.Net.Type != nid.TCP:
			return syscall.EINVAL
		case ni.Link != linkName || s.LinkDown || s.PortTaken && len(s.Interfaces) == 0:
			return syscall.ENETDOWN
		case !slices.ContainsFunc(s.Interfaces, func(i lnet.Interface) bool { return i.NID.Net == ni.Net && i.Link == ni.Link }):
			s.Interfaces = append(s.Interfaces, lnet.Interface{NID: nid.NID{Host: s.Address.Addr().String(), Net: ni.Net}, Link: ni.Link, Up: true})
		}
		return nil
	})
}

func (n network) DeleteInterface(ctx context.Context, id nid.NID) error {
	return do(ctx, n.process, CallDeleteInterface, "", func(s *State) error {
		s.Interfaces = slices.DeleteFunc(s.Interfaces, func(i lnet.Interface) bool { return i.NID == id })
		return nil
	})
}

func (n network) AddRoute(ctx context.Context, route lnet.Route) error {
	route.Up = true
	return do(ctx, n.process, "add-route", "", func(s *State) error {
		s.Routes = append(s.Routes, route)
		return nil
	})
}

func (n network) DeleteRoute(ctx context.Context, route lnet.Route) error {
	return do(ctx, n.process, "delete-route", "", func(s *State) error {
		s.Routes = slices.DeleteFunc(s.Routes, func(r lnet.Route) bool { return r.Net == route.Net && r.Gateway == route.Gateway })
		return nil
	})
}

// With one link there is no source routing to do.
func (network) LinkSettings(string) map[string]string    { return nil }
func (network) AddSourceRoute(lnet.SourceRoute) error    { return syscall.EOPNOTSUPP }
func (network) DeleteSourceRoute(lnet.SourceRoute) error { return syscall.EOPNOTSUPP }

func (n network) Resolve(ctx context.Context, key, name string) (netip.Addr, error) {
	return call(ctx, n.process, "resolve", key, func(s *State) (netip.Addr, error) {
		if s.DNSDown {
			return netip.Addr{}, fmt.Errorf("%s does not resolve: connection refused (the simulated resolver)", name)
		}
		return netip.ParseAddr(cmp.Or(s.Hosts[name], "192.0.2.1"))
	})
}

func (n network) Ping(ctx context.Context, server nid.NID, timeout time.Duration) error {
	outage, err := call(ctx, n.process, CallPing, server.String(), func(s *State) (Outage, error) {
		s.Probes++
		if s.reaches(server.Host) && s.Outages[server.Host] == "" && !slices.Contains(s.Absent, server.Net.String()) {
			return "", nil
		}
		return s.Outages[server.Host], syscall.EIO
	})
	if errors.Is(err, syscall.EIO) && outage != Refuse {
		return cmp.Or(sleep(ctx, timeout), err)
	}
	return err
}

// Addresses is what [lnet.Network.Addresses] does.
func (n network) Addresses(ctx context.Context, server nid.NID, timeout time.Duration) ([]nid.NID, error) {
	if err := n.Ping(ctx, server, timeout); err != nil {
		return nil, err
	}
	return ask(n.Node, func(s *State) ([]nid.NID, error) {
		if second := s.SecondRails[server.Host]; second != "" {
			return []nid.NID{server, {Host: second, Net: server.Net}}, nil
		}
		return []nid.NID{server}, nil
	})
}

func (n network) Dial(ctx context.Context, server netip.AddrPort) lnet.PortState {
	port, _ := ask(n.Node, func(s *State) (lnet.PortState, error) {
		if s.LinkDown {
			return lnet.PortNoRoute, nil
		}
		switch s.Outages[server.Addr().String()] {
		case Refuse:
			return lnet.PortRefused, nil
		case Blackhole, DeadRail:
			return lnet.PortDropped, nil
		default:
			return lnet.PortOpen, nil
		}
	})
	if port == lnet.PortDropped {
		<-ctx.Done()
	}
	return port
}

// Connections has a socket for each server that a mount has been connected to, unless that is out of reach and idle.
// None shows recent data, so only probes tell that a server is well.
func (n network) Connections(uint16) (map[netip.Addr]lnet.Connection, error) {
	return ask(n.Node, func(s *State) (map[netip.Addr]lnet.Connection, error) {
		connections := map[netip.Addr]lnet.Connection{}
		for _, m := range s.Mounts {
			busy := s.isBusy(m.SuperblockID())
			for _, imp := range m.Imports {
				address, isIP := imp.Server.Addr()
				if connection, exists := s.socket(imp, busy); isIP && exists && connections[address].Bytes == 0 {
					connections[address] = connection
				}
			}
		}
		return connections, nil
	})
}

func (s *State) socket(imp Import, busy bool) (connection lnet.Connection, exists bool) {
	const bytesPerSecond, stallsAfter = 1 << 20, 1400 * time.Millisecond
	outage := s.Outages[imp.Server.Host]
	connection = lnet.Connection{Quiet: time.Hour, Stalled: outage == DeadRail}
	if busy {
		connection.Bytes = uint64(time.Now().Unix()) * bytesPerSecond
	}
	if busy && outage == Blackhole && imp.State == lustre.Full {
		connection.Unanswered = time.Since(imp.CutAt)
		connection.Stalled = connection.Unanswered >= stallsAfter
		return connection, true
	}
	return connection, imp.State.Healthy() && s.reaches(imp.Server.Host)
}

func (network) ShortenRetries(context.Context) error { return nil }

func (n network) Revive(lnet.Link) error {
	return n.Change(func(s *State) { s.LinkGivenUp = false })
}

// ResetStalled assumes the worst: each busy import that is connected to the server had a request in a stalled socket.
func (n network) ResetStalled(server netip.AddrPort) error {
	return n.Change(func(s *State) {
		for _, m := range s.allMounts() {
			for i := range m.Imports {
				imp := &m.Imports[i]
				carriesWork := imp.State == lustre.Full && imp.Kind != snapshot.MGS && s.isBusy(m.SuperblockID())
				if carriesWork && imp.Server.Host == server.Addr().String() {
					imp.RequestLost = true
				}
			}
		}
	})
}

func (n network) PortHolder(uint16) string {
	if taken, _ := ask(n.Node, func(s *State) (bool, error) { return s.PortTaken, nil }); taken {
		return "a simulated service"
	}
	return ""
}
