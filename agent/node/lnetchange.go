package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

func (l *loop) ownLNet(change func(*state.LNet)) {
	l.store.Boot.Update(func(boot *state.Boot) { change(&boot.LNet) })
}

// changeLNet makes the planned changes, going on past those that fail. It returns why interfaces were refused, and any other errors.
func (l *loop) changeLNet(ctx context.Context, in plan.LNetInput, changes plan.LNetChanges, missingDrivers []string) (map[plan.Slot]snapshot.Verdict, error) {
	network := l.host.Network
	var errs []error
	do := func(action string, change func() error) bool {
		err := l.step("lnet", action, change)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", action, err))
		}
		return err == nil
	}
	for _, route := range changes.DeleteRoutes {
		if !slices.ContainsFunc(in.State.Routes, plan.SameRoute(route)) || do("remove "+describeRoute(route), func() error { return network.DeleteRoute(ctx, route) }) {
			l.ownLNet(func(owned *state.LNet) { owned.Routes = slices.DeleteFunc(owned.Routes, plan.SameRoute(route)) })
		}
	}
	for _, ni := range changes.DeleteInterfaces {
		if do(fmt.Sprintf("remove %s on %s", ni.NID, ni.Link), func() error { return l.deleteInterface(ctx, ni) }) {
			l.disownInterface(ni.NID.Net, ni.Link)
		}
	}
	for _, route := range changes.DeleteSourceRoutes {
		if do("remove the routing table of "+route.Link, func() error { return network.DeleteSourceRoute(route) }) {
			l.ownLNet(func(owned *state.LNet) { owned.SourceRoutes = slices.DeleteFunc(owned.SourceRoutes, sameTable(route)) })
		}
	}
	for _, route := range changes.AddSourceRoutes {
		route.Replaced = network.LinkSettings(route.Link)
		l.ownLNet(func(owned *state.LNet) {
			if !slices.ContainsFunc(owned.SourceRoutes, sameTable(route)) {
				owned.SourceRoutes = append(owned.SourceRoutes, route)
			}
		})
		do(describeSourceRoute(route), func() error { return network.AddSourceRoute(route) })
	}
	refusals := map[plan.Slot]snapshot.Verdict{}
	for _, ni := range changes.AddInterfaces {
		if refusal := l.addInterface(ctx, in.State, ni, missingDrivers); refusal.Reason != "" {
			refusals[plan.Slot{Net: ni.Net, Link: ni.Link}] = refusal
		}
	}
	for _, route := range changes.AddRoutes {
		l.ownLNet(func(owned *state.LNet) {
			owned.Routes = append(slices.DeleteFunc(owned.Routes, plan.SameRoute(route)), route)
		})
		do("add "+describeRoute(route), func() error { return network.AddRoute(ctx, route) })
	}
	return refusals, errors.Join(errs...)
}

func sameTable(a lnet.SourceRoute) func(lnet.SourceRoute) bool {
	return func(b lnet.SourceRoute) bool { return a.Table == b.Table }
}

func describeRoute(r lnet.Route) string {
	return fmt.Sprintf("the route to %s through %s", r.Net, r.Gateway)
}

func describeSourceRoute(r lnet.SourceRoute) string {
	return fmt.Sprintf("give %s routing table %d, as it shares a subnet", r.Link, r.Table)
}

func describeAddition(ni lnet.NewInterface) string {
	return fmt.Sprintf("add %s on %s", ni.Net, ni.Link)
}

func (l *loop) disownInterface(net nid.Net, link string) {
	l.ownLNet(func(owned *state.LNet) {
		owned.Interfaces = slices.DeleteFunc(owned.Interfaces, func(i state.Interface) bool { return i.Net == net && i.Link == link })
	})
}

func (l *loop) deleteInterface(ctx context.Context, ni lnet.Interface) error {
	// An LNet that ptlrpc started gives up no interface until somebody holds it.
	l.ownLNet(func(owned *state.LNet) { owned.Held = true })
	if err := l.host.Network.Start(ctx, false); err != nil {
		return err
	}
	return l.host.Network.DeleteInterface(ctx, ni.NID)
}

func (l *loop) addInterface(ctx context.Context, found lnet.State, ni lnet.NewInterface, missingDrivers []string) snapshot.Verdict {
	// For a driver that is not loaded the kernel would run the host's modprobe, which may pick another version.
	if driver := ni.Net.Driver(); slices.Contains(missingDrivers, driver) {
		return health.Fault(snapshot.NetworkDriverMissing, fmt.Sprintf("%s needs the module %s, which is not loaded", ni.Net, driver),
			"provide modules that include it, built for this node's RDMA stack")
	}
	link, _ := found.Link(ni.Link)
	l.disownInterface(ni.Net, ni.Link)
	l.ownLNet(func(owned *state.LNet) {
		owned.Interfaces = append(owned.Interfaces, state.Interface{Net: ni.Net, Link: ni.Link, Index: link.Index, Tunables: ni.Tunables})
		owned.Held = true
	})
	err := l.step("lnet", describeAddition(ni), func() error {
		// An LNet that ptlrpc started takes no interface until somebody holds it.
		if err := l.host.Network.Start(ctx, false); err != nil {
			return err
		}
		return l.host.Network.AddInterface(ctx, ni)
	})
	if err == nil {
		if ni.Net.Type == nid.TCP && slices.Contains(l.store.Boot.Get().Modules, ni.Net.Driver()) {
			if err := l.host.Network.ShortenRetries(ctx); err != nil {
				l.log.Warn("LNet keeps its long waits between connections", "cause", err)
			}
		}
		return snapshot.Verdict{}
	}
	if errors.As(err, new(syscall.Errno)) {
		l.disownInterface(ni.Net, ni.Link)
	}
	listening := slices.ContainsFunc(found.Interfaces, func(i lnet.Interface) bool { return i.NID.Net.Type == nid.TCP })
	if busy := l.portInUse(); busy.Reason != "" && ni.Net.Type == nid.TCP && !listening {
		return busy
	}
	if errors.Is(err, syscall.ENETDOWN) {
		return health.Fault(snapshot.InterfaceDown, fmt.Sprintf("the driver of %s cannot use %s", ni.Net, ni.Link),
			"check that the interface suits the network; the kernel log has the driver's complaint")
	}
	return lnetFailed(fmt.Errorf("%s: %w", describeAddition(ni), err))
}

func (l *loop) portInUse() snapshot.Verdict {
	port := l.acceptPort()
	if holder := l.host.Network.PortHolder(port); holder != "" {
		return health.Fault(snapshot.PortInUse, fmt.Sprintf("TCP port %d is taken by %s", port, holder),
			"move that service, or set lnet's accept_port on the clients and the servers alike")
	}
	return snapshot.Verdict{}
}
