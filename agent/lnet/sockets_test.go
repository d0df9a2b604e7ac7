package lnet

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
)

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
