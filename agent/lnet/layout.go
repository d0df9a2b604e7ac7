package lnet

import (
	"bytes"
	"encoding/binary"

	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// Requests on /dev/lnet, from libcfs_ioctl.h. ADD_NET is absent on purpose: repeating it panics the kernel.
const (
	requestUnconfigure = 0xC0086538
	requestConfigure   = 0xC008653B
	requestLegacyPing  = 0xC008653D
	requestPing        = 0xC008653E
	requestAddRoute    = 0xC0B86551
	requestDeleteRoute = 0xC0B86552
	requestGetRoute    = 0xC0B86553
	requestGetStats    = 0xC0B8655B
	requestAddNI       = 0xC0B8655F
	requestDeleteNI    = 0xC0B86560
	requestGetNI       = 0xC0B86561
)

const (
	versionData   = 0x0001000A
	versionConfig = 0x0001000B
	lustrePID     = 12345
	statusDown    = 0xDEADFACE
	unset         = ^uint32(0)
)

var order = binary.LittleEndian

func newBuffer(size int, version uint32) []byte {
	buffer := make([]byte, size)
	order.PutUint32(buffer, uint32(size))
	order.PutUint32(buffer[4:], version)
	return buffer
}

// dataBuffer is struct libcfs_ioctl_data.
func dataBuffer(flags uint32) []byte {
	buffer := newBuffer(128, versionData)
	order.PutUint32(buffer[24:], flags)
	return buffer
}

// niLayout describes struct lnet_ioctl_config_ni of lnet-dlc.h, which shrank in 2.15 and whose tail grows with each version.
type niLayout struct {
	size, partitions, status, index, tail int
	// getLength is the shortest buffer that GET_LOCAL_NI accepts. A longer one makes the kernel copy past its own structure.
	getLength int
}

const (
	niLinkOffset = 16
	niLinkSize   = 128
	niStatsSize  = 12
	// niPartitionsSize is that of the list of CPU partitions. Their count follows it.
	niPartitionsSize = 512
	minGetLength     = 872
	maxGetLength     = 4096
)

func layoutFor(getLength int) niLayout {
	if getLength >= 2728 {
		return niLayout{size: 2728, partitions: 2192, status: 2708, index: 2716, tail: 2728, getLength: getLength}
	}
	return niLayout{size: 808, partitions: 272, status: 788, index: 792, tail: 804, getLength: getLength}
}

func (l niLayout) getBuffer(index int) []byte {
	buffer := newBuffer(l.getLength, versionConfig)
	order.PutUint32(buffer[l.index:], uint32(index))
	return buffer
}

func (l niLayout) parse(buffer []byte) Interface {
	link, _, _ := bytes.Cut(buffer[niLinkOffset:niLinkOffset+niLinkSize], []byte{0})
	return Interface{
		NID:      nid.FromWire(order.Uint64(buffer[8:])),
		Link:     string(link),
		Up:       order.Uint32(buffer[l.status:]) != statusDown,
		Messages: order.Uint32(buffer[l.tail:]) + order.Uint32(buffer[l.tail+4:]),
	}
}

func (l niLayout) deleteBuffer(wireNID uint64) []byte {
	buffer := newBuffer(l.size, versionConfig)
	order.PutUint64(buffer[8:], wireNID)
	return buffer
}

func (l niLayout) addBuffer(ni NewInterface) []byte {
	size := l.size
	// With no tunables the block is left off, so that the driver's module parameters hold.
	if ni.Tunables != (Tunables{}) {
		size = l.getLength - niStatsSize
	}
	buffer := newBuffer(size, versionConfig)
	order.PutUint64(buffer[8:], uint64(ni.Net.Wire())<<32)
	copy(buffer[niLinkOffset:niLinkOffset+niLinkSize-1], ni.Link)
	if ni.Partition != nil {
		order.PutUint32(buffer[l.partitions:], *ni.Partition)
		order.PutUint32(buffer[l.partitions+niPartitionsSize:], 1)
	}
	if size > l.size {
		putTunables(buffer[l.tail:], ni.Net.Type, ni.Tunables)
	}
	return buffer
}

// putTunables fills struct lnet_ioctl_config_lnd_tunables. All ones means the module parameter; zero would override it.
func putTunables(block []byte, netType nid.NetType, t Tunables) {
	for i, value := range []*int32{t.PeerTimeout, t.PeerCredits, t.PeerBufferCredits, t.Credits} {
		word := unset
		if value != nil {
			word = uint32(*value)
		}
		order.PutUint32(block[4+4*i:], word)
	}
	var conns uint16
	if t.ConnsPerPeer != nil {
		conns = uint16(*t.ConnsPerPeer)
	}
	const connsTCP, typeOfServiceTCP = 24, 32
	const mapOnDemand, connsO2IB, typeOfServiceO2IB = 28, 48, 56
	if netType == nid.TCP {
		order.PutUint16(block[connsTCP:], conns)
		order.PutUint16(block[typeOfServiceTCP:], 0xFFFF)
	}
	if netType == nid.O2IB {
		order.PutUint32(block[mapOnDemand:], unset)
		order.PutUint16(block[connsO2IB:], conns)
		// From 2.16. A zero would take RoCE out of its lossless traffic class.
		if len(block) >= typeOfServiceO2IB+2 {
			order.PutUint16(block[typeOfServiceO2IB:], 0xFFFF)
		}
	}
}

const routeSize = 184

// routeBuffer is struct lnet_ioctl_config_data.
func routeBuffer(route Route) ([]byte, error) {
	gateway, err := route.Gateway.Wire()
	if err != nil {
		return nil, err
	}
	hops := unset
	if route.Hops > 0 {
		hops = uint32(route.Hops)
	}
	buffer := newBuffer(routeSize, versionConfig)
	order.PutUint32(buffer[8:], route.Net.Wire())
	order.PutUint64(buffer[16:], gateway)
	order.PutUint32(buffer[28:], hops)
	order.PutUint32(buffer[32:], uint32(route.Priority))
	return buffer, nil
}

func parseRoute(buffer []byte) Route {
	return Route{
		Net:      nid.NetFromWire(order.Uint32(buffer[8:])),
		Gateway:  nid.FromWire(order.Uint64(buffer[16:])),
		Hops:     max(int32(order.Uint32(buffer[28:])), 0),
		Priority: int32(order.Uint32(buffer[32:])),
		Up:       order.Uint32(buffer[36:])&1 != 0,
	}
}

// parseTraffic reads struct lnet_ioctl_lnet_stats.
func parseTraffic(buffer []byte) snapshot.Traffic {
	word := func(offset int) uint64 { return uint64(order.Uint32(buffer[offset:])) }
	return snapshot.Traffic{
		Errors: word(16), SentMessages: word(20), ReceivedMessages: word(24), DroppedMessages: word(32), Resends: word(72),
		SentBytes: order.Uint64(buffer[36:]), ReceivedBytes: order.Uint64(buffer[44:]), DroppedBytes: order.Uint64(buffer[60:]),
	}
}
