package monitor

import "time"

// shortestPause is more than a timer is late on a node that gives the agent its share of the CPU.
const shortestPause = 100 * time.Millisecond

// Paused says that the agent did not run for a while, as on a node whose CPUs are all taken. That time is counted
// against nobody: each wait for an answer starts so much later.
func (m *Monitor) Paused(now time.Time, pause time.Duration) {
	if pause < shortestPause {
		return
	}
	postpone := func(since *time.Time) {
		if !since.IsZero() {
			*since = since.Add(min(pause, now.Sub(*since)))
		}
	}
	for id := range m.running {
		m.paused[id] += pause
	}
	for _, s := range m.servers.list {
		postpone(&s.Asked)
	}
	for _, w := range m.watches {
		postpone(&w.patientSince)
		for _, t := range w.targets {
			postpone(&t.troubledAt)
			if now.Add(-pause).Before(t.wakingUntil) {
				t.wakingUntil = t.wakingUntil.Add(pause)
			}
		}
	}
}

// wasStarved reports whether the agent was paused for so much of a probe's time that its deadline says nothing.
func (m *Monitor) wasStarved(id ProbeID, limit time.Duration) bool { return m.paused[id] >= limit/4 }
