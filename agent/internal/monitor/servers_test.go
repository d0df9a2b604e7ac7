package monitor

import (
	"errors"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/action"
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
