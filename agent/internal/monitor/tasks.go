package monitor

import (
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
)

// closePeriod is the shortest time between two scans.
const closePeriod = 5 * time.Second

// tasks follows the processes that hang in Lustre, as on a lock or a lost OST, while the probes pass.
type tasks struct {
	waits  health.Waits
	nextAt time.Time
	// scannedAt is when the last scan ended, and cost the processor time that it took.
	scannedAt time.Time
	cost      time.Duration
}

func (t *tasks) apply(clock decide.Clock, result action.TasksScanned) {
	t.scannedAt = clock.Now
	t.cost = result.Scan.Cost
	// On a node with many threads, looking less often keeps the cost to a twentieth of a percent of a core.
	period := min(max(t.cost*2000, decide.CalmPeriod), time.Minute)
	if len(result.Scan.Waiters) > 0 {
		period /= 3
	}
	t.nextAt = clock.After(period)
	if result.Err == nil {
		t.waits = t.waits.Next(clock.Now, result.Scan.Waiters)
	}
}

// hurry brings the next scan forward. It is for each turn in which a mount is in trouble.
// A thread whose request is overdue wakes each second, so the age of its wait is known only from a scan that saw it begin.
func (t *tasks) hurry() {
	// That costs up to one percent of a core, and more only on a node with very many threads.
	soon := t.scannedAt.Add(min(max(t.cost*100, closePeriod), decide.CalmPeriod))
	if soon.Before(t.nextAt) {
		t.nextAt = soon
	}
}
