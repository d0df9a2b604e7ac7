package execute

import (
	"context"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/nid"
)

// The interfaces here stand apart from [Clients] and [Network], which are exported through package node and so can gain no method.

// Targets asks single targets, as [lustre.Clients] does.
type Targets interface {
	Wake(ctx context.Context, m lustre.Mount, targets []lustre.Import) error
	PingTarget(ctx context.Context, m lustre.Mount, target lustre.Import) error
}

// Peers asks servers for their addresses, as lnet.Network does.
type Peers interface {
	Addresses(ctx context.Context, server nid.NID, timeout time.Duration) ([]nid.NID, error)
}

// TargetsOf returns clients' own way to ask targets or, if they have none, the nearest that their other methods give.
func TargetsOf(clients Clients) Targets {
	if targets, has := clients.(Targets); has {
		return targets
	}
	return plainTargets{clients}
}

// PeersOf returns a network's own way to ask for addresses or, if it has none, a ping that learns none.
func PeersOf(network Network) Peers {
	if peers, has := network.(Peers); has {
		return peers
	}
	return plainPeers{network}
}

type plainTargets struct{ clients Clients }

func (plainTargets) Wake(context.Context, lustre.Mount, []lustre.Import) error { return nil }

func (t plainTargets) PingTarget(ctx context.Context, m lustre.Mount, target lustre.Import) error {
	_, err := t.clients.TargetSpace(ctx, m, target)
	return err
}

type plainPeers struct{ network Network }

func (p plainPeers) Addresses(ctx context.Context, server nid.NID, timeout time.Duration) ([]nid.NID, error) {
	return nil, p.network.Ping(ctx, server, timeout)
}
