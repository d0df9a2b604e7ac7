package execute

import (
	"context"
	"net/netip"

	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/modules"
	"github.com/lustre-agent/lustre-agent/agent/mount"
	"github.com/lustre-agent/lustre-agent/agent/nid"
)

var errRefused = action.ErrObserveOnly

// ObserveOnly returns a host that can be read, and that refuses every change with [action.ErrObserveOnly].
func ObserveOnly(h Host) Host {
	h.Modules = observedModules{h.Modules}
	h.Network = observedNetwork{h.Network}
	h.Rules = observedRules{}
	h.Resender = observedResender{}
	h.Mounts = observedMounts{h.Mounts}
	h.Clients = observedClients{h.Clients}
	h.BoundShutdown = func(context.Context, bool) error { return errRefused }
	return h
}

type observedModules struct{ Modules }

// Ensure makes a plan first, since that tells why modules that are not loaded would not load either.
func (m observedModules) Ensure(ctx context.Context, wanted modules.Wanted, layer modules.Layer, _ func([]string) error) modules.Result {
	planned := m.Plan(ctx, wanted, layer)
	if len(planned.Loaded) > 0 && planned.Ready {
		wanted.CheckOnly = true
		return m.Modules.Ensure(ctx, wanted, layer, nil)
	}
	planned.Restart = false
	return planned
}

func (observedModules) Unload(context.Context, modules.Layer, []string) ([]string, error) {
	return nil, errRefused
}

type observedNetwork struct{ Network }

func (observedNetwork) Start(context.Context, bool) error                     { return errRefused }
func (observedNetwork) Stop(context.Context) error                            { return errRefused }
func (observedNetwork) AddInterface(context.Context, lnet.NewInterface) error { return errRefused }
func (observedNetwork) DeleteInterface(context.Context, nid.NID) error        { return errRefused }
func (observedNetwork) ShortenRetries(context.Context) error                  { return errRefused }
func (observedNetwork) Revive(lnet.Link) error                                { return errRefused }
func (observedNetwork) AddRoute(context.Context, lnet.Route) error            { return errRefused }
func (observedNetwork) DeleteRoute(context.Context, lnet.Route) error         { return errRefused }
func (observedNetwork) AddSourceRoute(lnet.SourceRoute) error                 { return errRefused }
func (observedNetwork) DeleteSourceRoute(lnet.SourceRoute) error              { return errRefused }
func (observedNetwork) ResetStalled(netip.AddrPort) error                     { return errRefused }

type observedRules struct{}

func (observedRules) AddPreference(context.Context, nid.Net) error    { return errRefused }
func (observedRules) DeletePreference(context.Context, nid.Net) error { return errRefused }

type observedResender struct{}

func (observedResender) Resend(context.Context, lustre.Mount, []lustre.Import) ([]string, error) {
	return nil, errRefused
}

type observedMounts struct{ Mounts }

func (observedMounts) Guard(context.Context, string) (bool, error)            { return false, errRefused }
func (observedMounts) Release(context.Context, mount.Place) error             { return errRefused }
func (observedMounts) Mount(context.Context, mount.Request) ([]string, error) { return nil, errRefused }
func (observedMounts) Unmount(context.Context, string, bool) error            { return errRefused }

type observedClients struct{ Clients }

func (observedClients) Pass(context.Context, []lustre.Notice) error { return errRefused }

func (observedClients) Reconnect(context.Context, lustre.Mount, []lustre.Import) error {
	return errRefused
}

// Tune compares, and writes nothing.
func (c observedClients) Tune(ctx context.Context, tuning lustre.Tuning) ([]lustre.Outcome, error) {
	tuning.CheckOnly = true
	return c.Clients.Tune(ctx, tuning)
}
