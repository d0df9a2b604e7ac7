package lnet

import (
	"context"
	"slices"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/agent/nid"
)

type pingRequest struct {
	Server  nid.NID
	Timeout time.Duration
}

var pingCall = isolate.Register("lnet-ping", func(r pingRequest) ([]nid.NID, error) {
	const room = 200 // LNet's own default limit on a peer's addresses
	ids := make([]byte, idSize*room)
	err := withDevice(func(d device) error { return d.ping(r.Server, r.Timeout, ids) })
	return parseAddresses(ids), err
})

// parseAddresses reads the answer to a ping, without the loopback address that every peer has.
func parseAddresses(ids []byte) (addresses []nid.NID) {
	for id := range slices.Chunk(ids, idSize) {
		wire := order.Uint64(id)
		if address := nid.FromWire(wire); wire != 0 && address.Net.Type != nid.Loopback {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// Ping asks a server's LNet for an answer. While LNet is still connecting, the kernel holds the call past its timeout.
func (n Network) Ping(ctx context.Context, server nid.NID, timeout time.Duration) error {
	_, err := n.Addresses(ctx, server, timeout)
	return err
}

// Addresses is [Network.Ping], and returns all the addresses that the server says it has.
func (n Network) Addresses(ctx context.Context, server nid.NID, timeout time.Duration) ([]nid.NID, error) {
	return pingCall.Do(ctx, n.Pool, server.String(), pingRequest{server, timeout})
}
