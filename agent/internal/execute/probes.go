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
const dialDelay = 400 * time.Millisecond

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

func (e probeExecutor) readSockets(a action.ReadSockets) action.SocketsRead {
	begun := time.Now()
	connections, err := e.Host.Network.Connections(a.Port)
	return action.SocketsRead{Connections: connections, At: begun, Took: time.Since(begun), Err: err}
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

func (e probeExecutor) prompt(ctx context.Context, a action.Prompt) error {
	var errs []error
	for _, m := range a.Mounts {
		var err error
		if len(m.Reconnect) > 0 {
			err = e.Host.Clients.Reconnect(ctx, m.Mount, m.Reconnect)
		}
		if len(m.Wake) > 0 {
			err = errors.Join(err, e.Host.Targets.Wake(ctx, m.Mount, m.Wake))
		}
		if m.Fresh > 0 && !refused(err) {
			e.Log.Info("prompted a reconnect", "stage", m.FileSystem, "targets", m.Fresh, "error", err)
		}
		e.Log.Debug("prompt", "path", m.Mount.Path, "woken", len(m.Wake), "redirected", len(m.Reconnect), "error", err)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (e probeExecutor) pingTargets(ctx context.Context, a action.PingTargets) (pinged action.TargetsPinged) {
	for _, t := range a.Targets {
		err := e.Host.Targets.PingTarget(ctx, t.Mount, t.Target)
		e.Log.Debug("ping", "target", t.Target.Target, "path", t.Mount.Path, "error", err)
		if err == nil {
			pinged.Replied = append(pinged.Replied, t)
		}
	}
	return pinged
}

func (e probeExecutor) resend(ctx context.Context, a action.Resend) action.Resent {
	resent, err := e.Host.Resender.Resend(ctx, a.Mount, a.Targets)
	if len(resent) > 0 || err != nil && !refused(err) {
		e.Log.Info("had unanswered requests sent again", "stage", a.FileSystem, "targets", health.List(resent), "error", err)
	}
	if errors.Is(err, isolate.ErrNoChild) || errors.Is(err, isolate.ErrBusy) {
		return action.Resent{NotTried: a.Targets}
	}
	return action.Resent{}
}

func (e probeExecutor) passNotices(ctx context.Context, a action.PassNotices) error {
	err := e.Host.Clients.Pass(ctx, a.Notices)
	if !refused(err) {
		e.Log.Info("passed on the MGS's notice of restarted targets", "targets", len(a.Notices), "error", err)
	}
	return err
}

func (e probeExecutor) ping(ctx context.Context, a action.Ping) action.Pinged {
	switch {
	case a.Method == action.DialFirst, a.Method == action.DialOnly:
		return e.dialThenPing(ctx, a)
	case e.mustWithhold(a):
		return action.Pinged{Withheld: true, Port: e.dial(ctx, a.Address, health.PingTimeout)}
	case a.Method == action.DialIfSlow:
		return e.pingAndDial(ctx, a)
	default:
		return e.pingOnly(ctx, a.Server)
	}
}

// mustWithhold gives the benefit of the doubt, so that a node that cannot list its sockets still pings.
func (e probeExecutor) mustWithhold(a action.Ping) bool {
	if !a.NeedsSocket {
		return false
	}
	connections, err := e.Host.Network.Connections(a.Address.Port())
	connection, connected := connections[a.Address.Addr()]
	return err == nil && (!connected || connection.Quiet < 0)
}

func (e probeExecutor) pingOnly(ctx context.Context, server nid.NID) action.Pinged {
	ctx, cancel := context.WithTimeout(ctx, action.PingDeadline)
	defer cancel()
	begun := time.Now()
	addresses, err := e.Host.Peers.Addresses(ctx, server, health.PingTimeout)
	e.Log.Debug("ping", "server", server, "took", time.Since(begun), "error", err)
	if errors.Is(err, isolate.ErrNoChild) {
		return action.Pinged{NotSent: err}
	}
	return action.Pinged{
		Answered:  err == nil,
		Addresses: addresses,
		Busy:      errors.Is(err, isolate.ErrBusy),
		TimedOut:  err != nil && ctx.Err() != nil,
	}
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
	if !a.KeepSockets {
		if err := e.Host.Network.ResetStalled(a.Address); err != nil {
			e.Log.Debug("stalled connections stay", "server", a.Server, "cause", err)
		}
	}
	if a.Method == action.DialOnly || e.mustWithhold(a) {
		return action.Pinged{Withheld: true, Port: port}
	}
	result := e.pingOnly(ctx, a.Server)
	result.Port = port
	return result
}

// pingAndDial does not wait for a ping that the kernel holds past its timeout, once the port has proved closed.
func (e probeExecutor) pingAndDial(ctx context.Context, a action.Ping) action.Pinged {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pingCtx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	dialled := make(chan lnet.PortState, 1)
	go func() {
		timeout := time.After(health.PingTimeout)
		select {
		case <-time.After(dialDelay):
		case <-ctx.Done():
			dialled <- lnet.PortUntried
			return
		}
		port := e.dial(ctx, a.Address, health.PingTimeout)
		dialled <- port
		if port.IsClosed() {
			select {
			case <-timeout:
				giveUp()
			case <-ctx.Done():
			}
		}
	}()
	result := e.pingOnly(pingCtx, a.Server)
	if !result.Answered {
		result.Port = <-dialled
	}
	return result
}
