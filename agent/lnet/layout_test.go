package lnet

import (
	"net/netip"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/nid"
)

var tcp1 = nid.Net{Type: nid.TCP, Number: 1}

// The lengths that each version's GET_LOCAL_NI wants, and the sizes of its structures, from lnet-dlc.h.
var versions = []struct {
	name                                   string
	getLength, size, tunables, tail, index int
}{
	{"2.12", 2792, 2728, 52, 2728, 2716},
	{"2.15", 872, 808, 52, 804, 792},
	{"2.16", 988, 808, 168, 804, 792},
	{"2.17", 992, 808, 172, 804, 792},
}

func TestInterfaceRequestsHaveEachVersionsLayout(t *testing.T) {
	for _, v := range versions {
		layout := layoutFor(v.getLength)
		if get := layout.getBuffer(7); len(get) != v.getLength || order.Uint32(get[v.index:]) != 7 || order.Uint32(get[4:]) != 0x0001000B {
			t.Errorf("%s: GET is %d bytes, without index 7 at %d", v.name, len(get), v.index)
		}
		bare := layout.addBuffer(NewInterface{Net: tcp1, Link: "eth1"})
		read := layout.parse(append(bare, make([]byte, niStatsSize)...))
		if len(bare) != v.size || order.Uint64(bare[8:]) != 0x0002000100000000 || read.Link != "eth1" {
			t.Errorf("%s: a bare ADD is %d bytes and reads %+v; want %d, with no block to override the module's parameters", v.name, len(bare), read, v.size)
		}
		tuned := layout.addBuffer(NewInterface{Net: tcp1, Link: "eth1", Tunables: Tunables{PeerCredits: new(int32(32))}})
		peerCredits, credits := order.Uint32(tuned[v.tail+8:]), int32(order.Uint32(tuned[v.tail+16:]))
		if len(tuned) != v.size+v.tunables || int(order.Uint32(tuned)) != len(tuned) || peerCredits != 32 || credits != -1 {
			t.Errorf("%s: a tuned ADD is %d bytes with peer credits %d and credits %d; want %d, 32, -1", v.name, len(tuned), peerCredits, credits, v.size+v.tunables)
		}
	}
}

func TestRouteRequest(t *testing.T) {
	route := Route{Net: nid.Net{Type: nid.O2IB}, Gateway: nid.NID{Host: "10.0.0.1", Net: tcp1}, Priority: 3}
	buffer, err := routeBuffer(route)
	if err != nil || len(buffer) != 184 || order.Uint64(buffer[16:]) != 0x000200010A000001 || order.Uint32(buffer[28:]) != 0xFFFFFFFF || parseRoute(buffer) != route {
		t.Errorf("routeBuffer = %x, %v", buffer, err)
	}
}

func TestInterfaceThatLNetChoseIsFoundByItsAddress(t *testing.T) {
	interfaces := []Interface{{NID: nid.NID{Host: "10.0.0.5", Net: tcp1}}}
	nameLinks(interfaces, []Link{{Name: "eth0"}, {Name: "eth1", Addresses: []netip.Prefix{netip.MustParsePrefix("10.0.0.5/24")}}})
	if interfaces[0].Link != "eth1" {
		t.Errorf("got %+v; want it on eth1", interfaces[0])
	}
}

func TestTunablesLeaveTheTypeOfServiceOfRoCE(t *testing.T) {
	for _, v := range versions[2:] {
		ni := NewInterface{Net: nid.Net{Type: nid.O2IB}, Link: "eth1", Tunables: Tunables{PeerCredits: new(int32(32))}}
		if got := int16(order.Uint16(layoutFor(v.getLength).addBuffer(ni)[v.tail+56:])); got != -1 {
			t.Errorf("%s: lnd_tos is %d; want -1, which leaves the module's", v.name, got)
		}
	}
}

func TestAnInterfaceIsTiedToItsPartition(t *testing.T) {
	for getLength, count := range map[int]int{2792: 2704, 872: 784} {
		buffer := layoutFor(getLength).addBuffer(NewInterface{Net: nid.Net{Type: nid.EFA}, Link: "rdmap0", Partition: new(uint32(5))})
		if order.Uint32(buffer[count:]) != 1 || order.Uint32(buffer[count-128*4:]) != 5 {
			t.Errorf("with a GET of %d bytes, lic_ncpts at %d is not 1, or lic_cpts[0] is not 5", getLength, count)
		}
	}
}
