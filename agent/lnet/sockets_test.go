package lnet

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/lustre-agent/lustre-agent/agent/nid"
)

// A server that stops reading shuts its window. TCP's back-off then grows as it does for a dead one.
func TestTheSocketOfAServerThatIsTooBusyToReadIsKept(t *testing.T) {
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	conn, err := (&net.Dialer{}).DialContext(t.Context(), "tcp4", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	go func() { _, _ = conn.Write(make([]byte, 64<<20)) }()

	server := netip.MustParseAddrPort(listener.Addr().String())
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		sockets, err := socketsOnPort(server.Port())
		if err != nil {
			t.Skipf("SKIPPED: this kernel does not list its sockets: %v", err)
		}
		for _, socket := range sockets {
			if info := socket.TCPInfo; stalled(info) || isDead(info) || unanswered(info) > time.Second {
				t.Fatalf("a socket whose probes are answered is taken for a dead one: %+v", *info)
			} else if info.Backoff >= 4 {
				return
			}
		}
	}
	t.Fatal("the socket never backed off")
}

func TestOnlyASocketThatHasLongHadNoAcknowledgementIsDead(t *testing.T) {
	for _, tt := range []struct {
		name          string
		info          netlink.TCPInfo
		stalled, dead bool
	}{
		{"two lost segments", netlink.TCPInfo{Retransmits: 2, Last_ack_recv: 9000}, false, false},
		{"a peer that drops data and still acknowledges", netlink.TCPInfo{Retransmits: 5, Last_ack_recv: 100}, false, false},
		{"a short silence", netlink.TCPInfo{Retransmits: 3, Last_ack_recv: 1500}, true, false},
		{"a long one", netlink.TCPInfo{Retransmits: 5, Last_ack_recv: 7000}, true, true},
		{"a shut window whose probes go unanswered", netlink.TCPInfo{Probes: 3, Last_ack_recv: 7000}, true, true},
		{"a connection that is still being made", netlink.TCPInfo{State: netlink.TCP_SYN_SENT, Retransmits: 2}, false, true},
	} {
		if stalled(&tt.info) != tt.stalled || isDead(&tt.info) != tt.dead {
			t.Errorf("%s: stalled %t, dead %t; want %t, %t", tt.name, stalled(&tt.info), isDead(&tt.info), tt.stalled, tt.dead)
		}
	}
}

func TestAPingsAnswerListsTheServersRails(t *testing.T) {
	ids := make([]byte, 5*idSize)
	for i, text := range []string{"0@lo", "10.0.0.1@o2ib", "10.1.0.1@tcp2"} {
		id, _ := nid.ParseNID(text)
		wire, err := id.Wire()
		if err != nil {
			t.Fatal(err)
		}
		order.PutUint64(ids[i*idSize:], wire)
	}
	if got := fmt.Sprint(parseAddresses(ids)); got != "[10.0.0.1@o2ib 10.1.0.1@tcp2]" {
		t.Errorf("got %s", got)
	}
}

func TestDialTellsOpenFromRefusedAndTheHolderIsNamed(t *testing.T) {
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := netip.MustParseAddrPort(listener.Addr().String())
	if got := (Network{}).Dial(t.Context(), address); got != PortOpen {
		t.Errorf("a listener is %q", got)
	}
	if holder := (Network{}).PortHolder(address.Port()); !strings.Contains(holder, fmt.Sprintf("(pid %d)", os.Getpid())) {
		t.Errorf("the port's holder is %q; want this process", holder)
	}
	_ = listener.Close()
	if got := (Network{}).Dial(t.Context(), address); got != PortRefused {
		t.Errorf("a closed port is %q", got)
	}
}
