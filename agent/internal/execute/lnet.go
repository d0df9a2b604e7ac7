package execute

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/internal/stackfsm"
	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

// lnetExecutor changes LNet's interfaces and routes. Package plan says which.
type lnetExecutor struct{ Executor }

func (e lnetExecutor) configure(ctx context.Context, a action.ConfigureLNet) (seen action.LNetSeen) {
	seen.Port = e.acceptPort()
	seen.Superblocks, seen.ListErr = e.Host.Clients.Instances(ctx)
	unwatched := slices.ContainsFunc(seen.Superblocks, func(i lustre.Instance) bool { return !slices.Contains(a.Watched, i) })
	in := a.Input
	in.InUse = in.InUse || len(seen.Superblocks) > 0 || seen.ListErr != nil
	in.UsedNetsKnown = in.UsedNetsKnown && !unwatched && seen.ListErr == nil

	seen.Err = e.observe(ctx, &in)
	if seen.Err != nil {
		return seen
	}
	if len(in.State.EFADevices) > 0 {
		in.CPUPattern = e.cpuPattern()
	}
	givenUp := in.State.Forsaken()
	seen.GaveUpLinks = len(givenUp) > 0
	seen.Revived = a.Revive && e.revive(givenUp)
	changes := plan.LNet(in)
	changes.Waiting = nil
	var changeErr error
	if !reflect.DeepEqual(changes, plan.LNetChanges{}) {
		in.Refusals, changeErr = e.change(ctx, in.State, changes, a.MissingDrivers)
		seen.Err = e.observe(ctx, &in)
	}
	seen.Status = plan.JudgeLNet(in)
	if changeErr != nil {
		seen.Status.Degraded = append(seen.Status.Degraded, snapshot.Impairment{Reason: snapshot.LNetFailed, Message: changeErr.Error()})
	}
	return seen
}

func (e lnetExecutor) observe(ctx context.Context, in *plan.LNetInput) (err error) {
	in.State, err = e.Host.Network.Observe(ctx, in.Destinations())
	in.Owned = e.Ledger.Boot.Get().LNet
	return err
}

// revive gives LNet back the links that it gave up for a pod's, and reports whether there were any.
func (e lnetExecutor) revive(links []lnet.Link) (revived bool) {
	for _, link := range links {
		switch err := e.Host.Network.Revive(link); {
		case err == nil:
			revived = true
			e.Log.Info("LNet had given up a working link, and was told to look again", "link", link.Name)
		case !refused(err):
			e.Log.Warn("LNet has given up a working link", "cause", err)
		}
	}
	return revived
}

func (e lnetExecutor) record(change func(*state.LNet)) {
	e.Ledger.Boot.Update(func(boot *state.Boot) { change(&boot.LNet) })
}

// change makes the planned changes, going on past those that fail. It returns why interfaces were refused, and any other errors.
func (e lnetExecutor) change(ctx context.Context, found lnet.State, changes plan.LNetChanges, missingDrivers []string) (map[plan.Slot]snapshot.Verdict, error) {
	var errs []error
	for _, route := range changes.DeleteRoutes {
		errs = append(errs, e.deleteRoute(ctx, found, route))
	}
	// An interface that would not go keeps its place, and its record.
	stillTaken := map[plan.Slot]bool{}
	for _, ni := range changes.DeleteInterfaces {
		err := e.deleteInterface(ctx, ni)
		stillTaken[plan.Slot{Net: ni.NID.Net, Link: ni.Link}] = err != nil
		errs = append(errs, err)
	}
	for _, route := range changes.DeleteSourceRoutes {
		errs = append(errs, e.deleteSourceRoute(route))
	}
	for _, route := range changes.AddSourceRoutes {
		errs = append(errs, e.addSourceRoute(route))
	}
	refusals := map[plan.Slot]snapshot.Verdict{}
	for _, ni := range changes.AddInterfaces {
		slot := plan.Slot{Net: ni.Net, Link: ni.Link}
		if stillTaken[slot] {
			continue
		}
		if refusal := e.addInterface(ctx, found, ni, missingDrivers); refusal.Reason != "" {
			refusals[slot] = refusal
		}
	}
	for _, route := range changes.AddRoutes {
		errs = append(errs, e.addRoute(ctx, route))
	}
	for _, net := range changes.DeletePreferences {
		errs = append(errs, e.deletePreference(ctx, net))
	}
	for _, net := range changes.AddPreferences {
		errs = append(errs, e.addPreference(ctx, net))
	}
	return refusals, errors.Join(slices.DeleteFunc(errs, refused)...)
}

// lnetStep is a step whose error says what was tried.
func (e lnetExecutor) lnetStep(description string, change func() error) error {
	if err := e.step("lnet", description, change); err != nil {
		return fmt.Errorf("%s: %w", description, err)
	}
	return nil
}

func describeRoute(r lnet.Route) string {
	return fmt.Sprintf("the route to %s through %s", r.Net, r.Gateway)
}

func (e lnetExecutor) disownRoute(route lnet.Route) {
	e.record(func(owned *state.LNet) { owned.Routes = slices.DeleteFunc(owned.Routes, plan.SameRoute(route)) })
}

func (e lnetExecutor) deleteRoute(ctx context.Context, found lnet.State, route lnet.Route) error {
	if slices.ContainsFunc(found.Routes, plan.SameRoute(route)) {
		err := e.lnetStep("remove "+describeRoute(route), func() error { return e.Host.Network.DeleteRoute(ctx, route) })
		if err != nil {
			return err
		}
	}
	e.disownRoute(route)
	return nil
}

func (e lnetExecutor) addRoute(ctx context.Context, route lnet.Route) error {
	e.record(func(owned *state.LNet) {
		owned.Routes = append(slices.DeleteFunc(owned.Routes, plan.SameRoute(route)), route)
	})
	begun := time.Now()
	err := e.Host.Network.AddRoute(ctx, route)
	if errors.Is(err, syscall.EEXIST) {
		// LNet has the route under another NID of the same router, or has the network itself.
		e.disownRoute(route)
		return nil
	}
	description := "add " + describeRoute(route)
	e.report("lnet", description, begun, err)
	if refused(err) {
		e.disownRoute(route)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", description, err)
	}
	return nil
}

func (e lnetExecutor) disownPreference(net nid.Net) {
	e.record(func(owned *state.LNet) {
		owned.Preferences = slices.DeleteFunc(owned.Preferences, func(other nid.Net) bool { return other == net })
	})
}

func (e lnetExecutor) deletePreference(ctx context.Context, net nid.Net) error {
	err := e.lnetStep("stop preferring "+net.String(), func() error { return e.Host.Rules.DeletePreference(ctx, net) })
	if err == nil {
		e.disownPreference(net)
	}
	return err
}

func (e lnetExecutor) addPreference(ctx context.Context, net nid.Net) error {
	e.record(func(owned *state.LNet) {
		if !slices.Contains(owned.Preferences, net) {
			owned.Preferences = append(owned.Preferences, net)
		}
	})
	err := e.lnetStep("prefer "+net.String(), func() error { return e.Host.Rules.AddPreference(ctx, net) })
	if refused(err) {
		e.disownPreference(net)
	}
	return err
}

func sameTable(a lnet.SourceRoute) func(lnet.SourceRoute) bool {
	return func(b lnet.SourceRoute) bool { return a.Table == b.Table }
}

func (e lnetExecutor) deleteSourceRoute(route lnet.SourceRoute) error {
	err := e.lnetStep("remove the routing table of "+route.Link, func() error { return e.Host.Network.DeleteSourceRoute(route) })
	if err == nil {
		e.record(func(owned *state.LNet) { owned.SourceRoutes = slices.DeleteFunc(owned.SourceRoutes, sameTable(route)) })
	}
	return err
}

func (e lnetExecutor) addSourceRoute(route lnet.SourceRoute) error {
	route.Replaced = e.Host.Network.LinkSettings(route.Link)
	e.record(func(owned *state.LNet) {
		if !slices.ContainsFunc(owned.SourceRoutes, sameTable(route)) {
			owned.SourceRoutes = append(owned.SourceRoutes, route)
		}
	})
	description := fmt.Sprintf("give %s routing table %d, as it shares a subnet", route.Link, route.Table)
	return e.lnetStep(description, func() error { return e.Host.Network.AddSourceRoute(route) })
}

func (e lnetExecutor) disownInterface(net nid.Net, link string) {
	e.record(func(owned *state.LNet) {
		owned.Interfaces = slices.DeleteFunc(owned.Interfaces, func(i state.Interface) bool { return i.Net == net && i.Link == link })
	})
}

// hold takes a reference on LNet. One that ptlrpc started takes and gives up no interface until somebody holds it.
func (e lnetExecutor) hold(ctx context.Context) error {
	e.record(func(owned *state.LNet) { owned.Held = true })
	return e.Host.Network.Start(ctx, false)
}

func (e lnetExecutor) deleteInterface(ctx context.Context, ni lnet.Interface) error {
	err := e.lnetStep(fmt.Sprintf("remove %s on %s", ni.NID, ni.Link), func() error {
		if err := e.hold(ctx); err != nil {
			return err
		}
		return e.Host.Network.DeleteInterface(ctx, ni.NID)
	})
	if err == nil {
		e.disownInterface(ni.NID.Net, ni.Link)
	}
	return err
}

// addInterface returns why the kernel refused, if it did.
func (e lnetExecutor) addInterface(ctx context.Context, found lnet.State, ni lnet.NewInterface, missingDrivers []string) snapshot.Verdict {
	// For a driver that is not loaded the kernel would run the host's modprobe, which may pick another version.
	if driver := ni.Net.Driver(); slices.Contains(missingDrivers, driver) {
		return health.Fault(snapshot.NetworkDriverMissing, fmt.Sprintf("%s needs the module %s, which is not loaded", ni.Net, driver),
			"provide modules that include it, built for this node's RDMA stack")
	}
	link, _ := found.Link(ni.Link)
	record := state.Interface{Net: ni.Net, Link: ni.Link, Index: link.Index, Tunables: ni.Tunables}
	e.record(func(owned *state.LNet) {
		isSame := func(i state.Interface) bool { return i.Net == ni.Net && i.Link == ni.Link }
		owned.Interfaces = append(slices.DeleteFunc(owned.Interfaces, isSame), record)
	})
	err := e.lnetStep(fmt.Sprintf("add %s on %s", ni.Net, ni.Link), func() error {
		if err := e.hold(ctx); err != nil {
			return err
		}
		return e.Host.Network.AddInterface(ctx, ni)
	})
	if refused(err) || errors.As(err, new(syscall.Errno)) {
		e.disownInterface(ni.Net, ni.Link)
	}
	switch {
	case refused(err):
		return snapshot.Verdict{}
	case err != nil:
		return e.explainRefusal(found, ni, err)
	}
	if ni.Net.Type == nid.TCP && slices.Contains(e.Ledger.Boot.Get().Modules, ni.Net.Driver()) {
		if err := e.Host.Network.ShortenRetries(ctx); err != nil {
			e.Log.Warn("LNet keeps its long waits between connections", "cause", err)
		}
	}
	return snapshot.Verdict{}
}

func (e lnetExecutor) explainRefusal(found lnet.State, ni lnet.NewInterface, err error) snapshot.Verdict {
	listening := slices.ContainsFunc(found.Interfaces, func(i lnet.Interface) bool { return i.NID.Net.Type == nid.TCP })
	if busy := e.portInUse(); busy.Reason != "" && ni.Net.Type == nid.TCP && !listening {
		return busy
	}
	if errors.Is(err, syscall.ENETDOWN) {
		return health.Fault(snapshot.InterfaceDown, fmt.Sprintf("the driver of %s cannot use %s", ni.Net, ni.Link),
			"check that the interface suits the network; the kernel log has the driver's complaint")
	}
	return stackfsm.LNetFailed(err)
}

func (e lnetExecutor) cpuPattern() string {
	for _, module := range plan.CPUPatternModules {
		if pattern, set := e.Host.Modules.Parameter(module, "cpu_pattern"); set {
			return pattern
		}
	}
	return ""
}

func (e lnetExecutor) acceptPort() uint16 {
	text, _ := e.Host.Modules.Parameter("lnet", "accept_port")
	if port, err := strconv.ParseUint(text, 10, 16); err == nil {
		return uint16(port)
	}
	return lnet.DefaultPort
}

func (e lnetExecutor) portInUse() snapshot.Verdict {
	port := e.acceptPort()
	if holder := e.Host.Network.PortHolder(port); holder != "" {
		return health.Fault(snapshot.PortInUse, fmt.Sprintf("TCP port %d is taken by %s", port, holder),
			"move that service, or set lnet's accept_port on the clients and the servers alike")
	}
	return snapshot.Verdict{}
}
