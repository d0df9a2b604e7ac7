package execute

import (
	"context"
	"net/netip"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/host"
	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/modules"
	"github.com/lustre-agent/lustre-agent/agent/mount"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// Host is what the executor works on.
// A method that takes a context returns when that ends. One that takes none never waits on Lustre.
type Host struct {
	Facts     host.Facts
	Simulated bool
	Modules   Modules
	Network   Network
	Mounts    Mounts
	Clients   Clients
	Rules     Rules
	Resender  Resender
	NFS       NFS
	// Targets and Peers only ask, so a host that may not be changed keeps them. See [TargetsOf] and [PeersOf].
	Targets Targets
	Peers   Peers
	// BoundShutdown starts or stops the unit that keeps a dead server from holding up a reboot.
	BoundShutdown func(ctx context.Context, on bool) error
}

// Modules loads and unloads the kernel modules, as [modules.Manager] does.
type Modules interface {
	Ensure(ctx context.Context, wanted modules.Wanted, layer modules.Layer, own func([]string) error) modules.Result
	Plan(ctx context.Context, wanted modules.Wanted, layer modules.Layer) modules.Result
	Unload(ctx context.Context, layer modules.Layer, owned []string) ([]string, error)
	Parameter(module, name string) (string, bool)
}

// Network configures and questions LNet, as [lnet.Network] does.
type Network interface {
	Observe(ctx context.Context, destinations []netip.Addr) (lnet.State, error)
	Start(ctx context.Context, fromParameters bool) error
	Stop(ctx context.Context) error
	AddInterface(ctx context.Context, ni lnet.NewInterface) error
	ShortenRetries(ctx context.Context) error
	Revive(link lnet.Link) error
	DeleteInterface(ctx context.Context, id nid.NID) error
	AddRoute(ctx context.Context, route lnet.Route) error
	DeleteRoute(ctx context.Context, route lnet.Route) error
	LinkSettings(link string) map[string]string
	AddSourceRoute(route lnet.SourceRoute) error
	DeleteSourceRoute(route lnet.SourceRoute) error
	Resolve(ctx context.Context, key, name string) (netip.Addr, error)
	Ping(ctx context.Context, server nid.NID, timeout time.Duration) error
	Dial(ctx context.Context, server netip.AddrPort) lnet.PortState
	Connections(port uint16) (map[netip.Addr]lnet.Connection, error)
	ResetStalled(server netip.AddrPort) error
	PortHolder(port uint16) string
}

// Rules changes LNet's selection rules, as [lnet.Network] does.
type Rules interface {
	AddPreference(ctx context.Context, net nid.Net) error
	DeletePreference(ctx context.Context, net nid.Net) error
}

// RulesOf returns a network's own rules. For one that has none, it returns rules that refuse every change.
func RulesOf(network Network) Rules {
	if rules, has := network.(Rules); has {
		return rules
	}
	return observedRules{}
}

// Resender has imports send their unanswered requests again, as [lustre.Clients] does.
type Resender interface {
	Resend(ctx context.Context, m lustre.Mount, targets []lustre.Import) (resent []string, err error)
}

// ResenderOf returns clients' own way to resend. For those that have none, it returns one that refuses.
func ResenderOf(clients Clients) Resender {
	if resender, has := clients.(Resender); has {
		return resender
	}
	return observedResender{}
}

// Mounts reads and changes the mount table and the directories beneath, as [mount.Mounts] does.
type Mounts interface {
	Table() (mount.Table, error)
	Locate(ctx context.Context, root string) (mount.Place, error)
	Guard(ctx context.Context, path string) (immutable bool, err error)
	Release(ctx context.Context, found mount.Place) error
	Mount(ctx context.Context, request mount.Request) (kernelLog []string, err error)
	Unmount(ctx context.Context, path string, force bool) error
	Holders(ctx context.Context, path string) ([]snapshot.Task, error)
}

// writeBack is the part of [lustre.Clients] that deals with data which the servers do not have yet.
type writeBack interface {
	Unwritten(ctx context.Context, m lustre.Mount) (bytes uint64, err error)
	Flush(ctx context.Context, m lustre.Mount) error
}

// Clients reads, probes and tunes the mounted file systems, as [lustre.Clients] does.
type Clients interface {
	Instances(ctx context.Context) ([]lustre.Instance, error)
	Identify(ctx context.Context, m lustre.Mount, claimed []lustre.Instance) (lustre.Instance, error)
	Read(ctx context.Context, m lustre.Mount, detailed bool) (lustre.Client, error)
	Probe(ctx context.Context, key string, m lustre.Mount) error
	Space(ctx context.Context, m lustre.Mount) (lustre.Space, error)
	TargetSpace(ctx context.Context, m lustre.Mount, target lustre.Import) (lustre.Space, error)
	Reconnect(ctx context.Context, m lustre.Mount, targets []lustre.Import) error
	Pass(ctx context.Context, notices []lustre.Notice) error
	Tune(ctx context.Context, tuning lustre.Tuning) ([]lustre.Outcome, error)
	ScanTasks(ctx context.Context) (lustre.Scan, error)
}
