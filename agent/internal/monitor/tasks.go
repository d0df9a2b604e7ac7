package monitor

import (
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
)

// tasks follows the processes that hang in Lustre, as on a lock or a lost OST, while the probes pass.
type tasks struct {
	waits  health.Waits
	nextAt time.Time
}

func (t *tasks) apply(clock decide.Clock, result action.TasksScanned) {
	// On a node with many threads, looking less often keeps the cost to a twentieth of a percent of a core.
	period := min(max(result.Scan.Cost*2000, decide.CalmPeriod), time.Minute)
	if len(result.Scan.Waiters) > 0 {
		period /= 3
	}
	t.nextAt = clock.After(period)
	if result.Err == nil {
		t.waits = t.waits.Next(clock.Now, result.Scan.Waiters)
	}
}
