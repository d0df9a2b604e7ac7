package execute

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/nid"
)

// dialDelay spares a server that answers promptly the TCP connection, about which it logs a complaint.
const dialDelay = 300 * time.Millisecond

// probeExecutor has the monitor's actions.
type probeExecutor struct{ Executor }

func (e probeExecutor) readImports(ctx context.Context, a action.ReadImports) action.ImportsRead {
	begun, handle := time.Now(), a.Mount
	if handle.Instance.ID == "" {
		query := handle
		if !a.Mounted {
			query.Path = ""
		}
		instance, err := e.Host.Clients.Identify(ctx, query, a.Claimed)
		if err != nil {
			return action.ImportsRead{Err: err}
		}
		handle.Instance = instance
	}
	client, err := e.Host.Clients.Read(ctx, handle, a.Detailed)
	return action.ImportsRead{Instance: handle.Instance, Client: client, Detailed: a.Detailed, Took: time.Since(begun), Err: err}
}

func (e probeExecutor) lookUp(ctx context.Context, a action.LookUp) action.LookedUp {
	begun := time.Now()
	err := e.Host.Clients.Probe(ctx, a.Key, a.Mount)
	return action.LookedUp{Took: time.Since(begun), Err: err}
}

func (e probeExecutor) askSpace(ctx context.Context, a action.AskSpace) (told action.SpaceTold) {
	if a.Target == nil {
		told.Space, told.Err = e.Host.Clients.Space(ctx, a.Mount)
	} else {
		told.Target = a.Target.Target
		told.Space, told.Err = e.Host.Clients.TargetSpace(ctx, a.Mount, *a.Target)
	}
	if told.Err != nil {
		e.Log.Debug("no word on free space", "path", a.Mount.Path, "cause", told.Err)
	}
	return told
}

func (e probeExecutor) reconnect(ctx context.Context, a action.Reconnect) error {
	err := e.Host.Clients.Reconnect(ctx, a.Mount, a.Targets)
	if !refused(err) {
		e.Log.Info("prompted a reconnect", "stage", a.FileSystem, "targets", len(a.Targets), "error", err)
	}
	return err
}

func (e probeExecutor) passNotices(ctx context.Context, a action.PassNotices) error {
	err := e.Host.Clients.Pass(ctx, a.Notices)
	if !refused(err) {
		e.Log.Info("passed on the MGS's notice of restarted targets", "targets", len(a.Notices), "error", err)
	}
	return err
}

func (e probeExecutor) ping(ctx context.Context, a action.Ping) action.Pinged {
	if a.NeedsSocket && !e.hasSocket(a.Address) {
		return action.Pinged{Withheld: true, Port: e.dial(ctx, a.Address, health.PingTimeout)}
	}
	switch a.Method {
	case action.DialFirst:
		return e.dialThenPing(ctx, a)
	case action.DialIfSlow:
		return e.pingAndDial(ctx, a)
	default:
		return e.pingOnly(ctx, a.Server)
	}
}

// hasSocket gives the benefit of the doubt, so that a node that cannot list its sockets still pings.
func (e probeExecutor) hasSocket(server netip.AddrPort) bool {
	connections, err := e.Host.Network.Connections(server.Port())
	connection, connected := connections[server.Addr()]
	return err != nil || connected && connection.Quiet >= 0
}

func (e probeExecutor) pingOnly(ctx context.Context, server nid.NID) action.Pinged {
	ctx, cancel := context.WithTimeout(ctx, action.PingDeadline)
	defer cancel()
	begun := time.Now()
	err := e.Host.Network.Ping(ctx, server, health.PingTimeout)
	e.Log.Debug("ping", "server", server, "took", time.Since(begun), "error", err)
	if errors.Is(err, isolate.ErrNoChild) {
		return action.Pinged{NotSent: err}
	}
	return action.Pinged{Answered: err == nil, Busy: errors.Is(err, isolate.ErrBusy)}
}

func (e probeExecutor) dial(ctx context.Context, address netip.AddrPort, timeout time.Duration) lnet.PortState {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	port := e.Host.Network.Dial(ctx, address)
	e.Log.Debug("dial", "server", address, "port", port)
	return port
}

func (e probeExecutor) dialThenPing(ctx context.Context, a action.Ping) action.Pinged {
	port := e.dial(ctx, a.Address, time.Second)
	if port != lnet.PortOpen {
		return action.Pinged{Port: port}
	}
	if err := e.Host.Network.ResetStalled(a.Address); err != nil {
		e.Log.Debug("stalled connections stay", "server", a.Server, "cause", err)
	}
	result := e.pingOnly(ctx, a.Server)
	result.Port = port
	return result
}

func (e probeExecutor) pingAndDial(ctx context.Context, a action.Ping) action.Pinged {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	dialled := make(chan lnet.PortState, 1)
	go func() {
		select {
		case <-time.After(dialDelay):
			dialled <- e.dial(ctx, a.Address, health.PingTimeout)
		case <-ctx.Done():
			dialled <- lnet.PortUntried
		}
	}()
	result := e.pingOnly(ctx, a.Server)
	if !result.Answered {
		result.Port = <-dialled
	}
	return result
}
