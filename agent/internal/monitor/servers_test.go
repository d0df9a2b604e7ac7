package monitor

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/lnet"
)

func TestOnlyEvidenceOfTheServerIsAMiss(t *testing.T) {
	now := time.Unix(1000, 0)
	missedOnce := func(ago time.Duration) health.Server { return health.Server{Misses: 1, Asked: now.Add(-ago)} }
	forkFailed := errors.New("no child")
	for _, tt := range []struct {
		name   string
		server health.Server
		result action.Pinged
		want   bool
	}{
		{"a ping with no answer", health.Server{}, action.Pinged{}, true},
		{"one that was not sent", missedOnce(time.Minute), action.Pinged{NotSent: forkFailed}, false},
		{"one that was not sent, beside a closed port", health.Server{}, action.Pinged{NotSent: forkFailed, Port: lnet.PortDropped}, true},
		{"an earlier agent's stuck ping", health.Server{}, action.Pinged{Busy: true}, false},
		{"a stuck ping that has just been counted", missedOnce(action.PingDeadline), action.Pinged{Busy: true}, false},
		{"one that stays stuck, as on a fabric with no TCP to ask", missedOnce(2 * action.PingDeadline), action.Pinged{Busy: true}, true},
	} {
		s := server{Server: tt.server}
		if got := s.isMiss(now, tt.result); got != tt.want {
			t.Errorf("%s: a miss is %t; want %t", tt.name, got, tt.want)
		}
	}
}

func TestAPingNeedsASocketWhileTheServerMayHaveStaleOnes(t *testing.T) {
	now := time.Unix(1000, 0)
	recently, longAgo := now.Add(-20*time.Second), now.Add(-2*time.Minute)
	for _, tt := range []struct {
		name, version string
		server        health.Server
		linkFaultAt   time.Time
		want          bool
	}{
		{"after a short outage", "2.17.0", health.Server{Heard: recently, Lost: true}, longAgo, true},
		{"after a fault of the link", "2.16.1", health.Server{Heard: recently}, recently, true},
		{"after a long outage", "2.17.0", health.Server{Heard: longAgo, Lost: true}, longAgo, false},
		{"before the first mount", "2.17.0", health.Server{Misses: 1}, recently, false},
		{"while all is well", "2.17.0", health.Server{Heard: recently}, longAgo, false},
		{"on a client without the fault", "2.15.8", health.Server{Heard: recently, Lost: true}, recently, false},
	} {
		s := server{Server: tt.server, addresses: []netip.Addr{netip.MustParseAddr("192.0.2.1")}}
		in := Input{Clock: decide.Clock{Now: now}, ClientVersion: tt.version}
		if got := s.mayCrashKernel(in, longAgo, tt.linkFaultAt); got != tt.want {
			t.Errorf("%s: %t; want %t", tt.name, got, tt.want)
		}
	}
}
