package lnet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/agent/nid"
)

// Network is the real node's LNet. Calls on /dev/lnet run in the pool's children.
type Network struct{ Pool *isolate.Pool }

type none = struct{}

// onDevice registers a call that has no result.
func onDevice[Request any](name string, use func(device, Request) error) isolate.Call[Request, none] {
	return isolate.Register(name, func(request Request) (none, error) {
		return none{}, withDevice(func(d device) error { return use(d, request) })
	})
}

var (
	readCall            = isolate.Register("lnet-read", readState)
	resolveCall         = isolate.Register("resolve", resolve)
	shortenRetriesCall  = isolate.Register("lnet-shorten-retries", shortenRetries)
	startCall           = onDevice("lnet-start", device.configure)
	stopCall            = onDevice("lnet-stop", func(d device, _ none) error { return d.unconfigure() })
	addInterfaceCall    = onDevice("lnet-add-interface", device.addInterface)
	deleteInterfaceCall = onDevice("lnet-delete-interface", device.deleteInterface)
	addRouteCall        = onDevice("lnet-add-route", func(d device, r Route) error { return d.changeRoute(requestAddRoute, r) })
	deleteRouteCall     = onDevice("lnet-delete-route", func(d device, r Route) error {
		return ignore(d.changeRoute(requestDeleteRoute, r), unix.ENOENT)
	})
)

func readState(none) (state State, err error) {
	err = withDevice(func(d device) (err error) {
		state, err = d.read()
		return err
	})
	state.EFADevices, state.NUMANodes = readEFA("/sys")
	return state, ignore(err, os.ErrNotExist)
}

// Observe reads LNet and the host's links, and finds the way to each destination.
func (n Network) Observe(ctx context.Context, destinations []netip.Addr) (State, error) {
	state, err := readCall.Do(ctx, n.Pool, "", none{})
	if err != nil {
		return state, err
	}
	if state.Links, err = listLinks(); err != nil {
		return state, err
	}
	nameLinks(state.Interfaces, state.Links)
	state.Egress = findEgress(destinations, state.Links)
	state.SourceRouted = listSourceRouted()
	return state, nil
}

// Start starts LNet, or takes a hold on a running one, which adding an interface needs.
// With fromParameters the module's own networks, ip2nets and routes apply; without, LNet has only its loopback.
func (n Network) Start(ctx context.Context, fromParameters bool) error {
	_, err := startCall.Do(ctx, n.Pool, "", fromParameters)
	return err
}

// Stop gives up the hold that Start took.
func (n Network) Stop(ctx context.Context) error {
	_, err := stopCall.Do(ctx, n.Pool, "", none{})
	return ignore(err, os.ErrNotExist)
}

// AddInterface adds a local interface. One that is already there is no error.
func (n Network) AddInterface(ctx context.Context, ni NewInterface) error {
	_, err := addInterfaceCall.Do(ctx, n.Pool, "", ni)
	return err
}

// ShortenRetries lowers ksocklnd's longest wait between two tries at a connection from its default of a minute to a second.
// Otherwise a server that is back stays unused for as long as the wait has grown. Any other value is left alone.
func (n Network) ShortenRetries(ctx context.Context) error {
	_, err := shortenRetriesCall.Do(ctx, n.Pool, "", none{})
	return err
}

func shortenRetries(none) (none, error) {
	const parameter = "/sys/module/ksocklnd/parameters/max_reconnectms"
	value, err := os.ReadFile(parameter)
	if strings.TrimSpace(string(value)) == "60000" {
		err = os.WriteFile(parameter, []byte("1000"), 0)
	}
	return none{}, ignore(err, os.ErrNotExist)
}

// DeleteInterface removes a local interface. Mounts that use it do not stop it.
func (n Network) DeleteInterface(ctx context.Context, id nid.NID) error {
	_, err := deleteInterfaceCall.Do(ctx, n.Pool, "", id)
	return err
}

// AddRoute adds a route. The gateway's network must be local.
func (n Network) AddRoute(ctx context.Context, route Route) error {
	_, err := addRouteCall.Do(ctx, n.Pool, "", route)
	return err
}

// DeleteRoute removes a route.
func (n Network) DeleteRoute(ctx context.Context, route Route) error {
	_, err := deleteRouteCall.Do(ctx, n.Pool, "", route)
	return err
}

// Resolve finds a name's first IPv4 address with the host's own resolver settings, so it needs no cluster DNS.
// The key tells callers apart who may ask for the same name at once.
func (n Network) Resolve(ctx context.Context, key, name string) (netip.Addr, error) {
	return resolveCall.Do(ctx, n.Pool, key, name)
}

func resolve(name string) (netip.Addr, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 4*time.Second)
	defer cancel()
	// LookupHost reads /etc on the calling thread, which is the one in the host's namespace. LookupIP does not.
	found, err := (&net.Resolver{PreferGo: true}).LookupHost(ctx, name)
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok {
		// The rest of the text holds a port that changes with each try.
		cause := dnsErr.Err[strings.LastIndex(dnsErr.Err, ": ")+1:]
		return netip.Addr{}, fmt.Errorf("%s does not resolve: %s (resolver %s)", name, strings.TrimSpace(cause), resolverName(dnsErr))
	} else if err != nil {
		return netip.Addr{}, fmt.Errorf("%s does not resolve: %w", name, err)
	}
	for _, text := range found {
		if address, err := netip.ParseAddr(text); err == nil && address.Unmap().Is4() {
			return address.Unmap(), nil
		}
	}
	return netip.Addr{}, fmt.Errorf("%s has no IPv4 address", name)
}

func resolverName(err *net.DNSError) string {
	if err.Server == "" {
		return "of /etc/resolv.conf"
	}
	return err.Server
}
