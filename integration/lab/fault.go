package lab

import (
	"fmt"
	"net/netip"
	"strings"
)

// FaultKind is a way in which the network fails.
type FaultKind string

// The values of [FaultKind].
const (
	Blackhole    FaultKind = "blackhole"     // packets to and from the server vanish
	Refuse       FaultKind = "refuse"        // TCP to the server is reset, and nothing else passes
	DropRequests FaultKind = "drop-requests" // packets to the server vanish
	DropReplies  FaultKind = "drop-replies"  // packets from the server vanish
	Loss         FaultKind = "loss"          // a share of the packets each way vanishes
)

// Fault spoils the traffic of one address: a guest's or a [HostAddr]. ARP still works, as behind a firewall.
type Fault struct {
	Kind   FaultKind
	Server netip.Addr
	// Client, if set, limits the fault to the traffic between it and Server.
	Client netip.Addr
	// Port, if set, limits the fault to this TCP or UDP port of Server.
	Port int
	// Percent is the share that [Loss] drops.
	Percent int
}

func (f Fault) rules() ([]string, error) {
	if !f.Server.IsValid() {
		return nil, fmt.Errorf("fault %q names no server", f.Kind)
	}
	match := func(server, client string) string {
		text := fmt.Sprintf("ip %saddr %s", server, f.Server)
		if f.Client.IsValid() {
			text += fmt.Sprintf(" ip %saddr %s", client, f.Client)
		}
		if f.Port != 0 {
			text += fmt.Sprintf(" meta l4proto { tcp, udp } th %sport %d", server, f.Port)
		}
		return text
	}
	to, from := match("d", "s"), match("s", "d")
	switch f.Kind {
	case Blackhole:
		return []string{to + " drop", from + " drop"}, nil
	case Refuse:
		const notReset = "@th,109,1 0" // by position, since "tcp flags" cannot follow a match that includes UDP
		return []string{to + " ip protocol tcp reject with tcp reset", to + " reject", from + " " + notReset + " drop"}, nil
	case DropRequests:
		return []string{to + " drop"}, nil
	case DropReplies:
		return []string{from + " drop"}, nil
	case Loss:
		if f.Percent < 1 || f.Percent > 99 {
			return nil, fmt.Errorf("a loss of %d%%: want 1 to 99", f.Percent)
		}
		lose := fmt.Sprintf(" numgen random mod 100 < %d drop", f.Percent)
		return []string{to + lose, from + lose}, nil
	}
	return nil, fmt.Errorf("unknown fault %q: want %s, %s, %s, %s or %s", f.Kind, Blackhole, Refuse, DropRequests, DropReplies, Loss)
}

// Inject starts a fault. It lasts until heal, which may be called more than once, or [Lab.Heal].
func (l *Lab) Inject(f Fault) (heal func() error, err error) {
	rules, err := f.rules()
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	l.faults++
	table := fmt.Sprintf("table ip fault%d", l.faults)
	l.mu.Unlock()
	text := table + " {\n"
	for _, hook := range []string{"input", "forward", "output"} {
		// The test's own connections, from the namespace to itself, are spared.
		text += fmt.Sprintf("chain %[1]s {\ntype filter hook %[1]s priority 0\niif lo accept\noif lo accept\n%[2]s\n}\n", hook, strings.Join(rules, "\n"))
	}
	heal = func() error { return l.feed(table+"\ndelete "+table, "nft", "-f", "-") }
	return heal, l.feed(text+"}", "nft", "-f", "-")
}

// Heal ends every fault.
func (l *Lab) Heal() error { return l.feed("flush ruleset", "nft", "-f", "-") }
