package health

import "time"

// Periods of the probes. When they ask for more than one probe a second, all stretch by the same factor.
const (
	// UrgentPeriod puts a probe ahead of every routine one.
	UrgentPeriod = 100 * time.Millisecond
	LookupPeriod = 15 * time.Second
	// SpacePeriod is longer than an import needs to go idle, so that asking does not keep it awake.
	SpacePeriod = time.Minute
	pingPeriod  = 3 * time.Second
	// metadataPingPeriod is about half of the time that it takes to find a lost metadata server.
	metadataPingPeriod = 2 * time.Second
)

// PingPeriod says how often to ping a server that is one of peers in its class.
// The loss of a metadata server stops everything, so those get a fixed period; the others share one between them.
func PingPeriod(s Server, now time.Time, metadata bool, peers int) time.Duration {
	switch {
	case s.Suspect(now):
		return UrgentPeriod
	case s.Lost && metadata:
		return time.Second
	case s.Lost:
		return time.Duration(peers) * time.Second
	case metadata:
		return metadataPingPeriod
	}
	return time.Duration(peers) * pingPeriod
}

// Due is a probe that could be sent.
type Due struct {
	Last   time.Time
	Period time.Duration
}

// Pick returns the probe that is latest for its period, or -1 and the time at which the first becomes due.
func Pick(now time.Time, probes []Due) (index int, next time.Time) {
	index = -1
	worst := 1.0
	for i, probe := range probes {
		if lateness := float64(now.Sub(probe.Last)) / float64(probe.Period); lateness > worst || lateness == worst && index < 0 {
			index, worst = i, lateness
		}
		if due := probe.Last.Add(probe.Period); next.IsZero() || due.Before(next) {
			next = due
		}
	}
	return index, next
}
