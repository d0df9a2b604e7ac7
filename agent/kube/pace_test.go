package kube

import (
	"testing"
	"time"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func TestDue(t *testing.T) {
	for _, tt := range []struct {
		name      string
		urgency   urgency
		nodes     int
		lastWrite time.Duration
		want      time.Duration
	}{
		{name: "a node's own news goes at once", urgency: immediate, nodes: 5000},
		{name: "an outage goes at once where no controller counts", urgency: fleetWide},
		{name: "an outage is spread by the fleet's size", urgency: fleetWide, nodes: 1000, want: 5 * time.Second},
		{name: "the spread has a limit", urgency: fleetWide, nodes: 50000, want: 30 * time.Second},
		{name: "a detail waits five minutes after a write", urgency: detail, lastWrite: time.Minute, want: 4 * time.Minute},
		{name: "a detail waits for the outage that it may herald", urgency: detail, lastWrite: time.Hour, want: detailHold},
	} {
		t.Run(tt.name, func(t *testing.T) {
			p := newPace()
			p.share = 0.5
			p.wrote(start.Add(-tt.lastWrite))
			if got := p.due(start, tt.urgency, tt.nodes).Sub(start); got != tt.want {
				t.Errorf("due after %s; want %s", got, tt.want)
			}
		})
	}
}

func TestWritesInAnHourOfConstantChange(t *testing.T) {
	for u, want := range map[urgency]int{detail: 12, immediate: writeBurst + 359} {
		p, writes := newPace(), 0
		for now := start; now.Sub(start) < time.Hour; now = now.Add(time.Second) {
			if !p.due(now, u, 0).After(now) {
				p.wrote(now)
				writes++
			}
		}
		if writes != want {
			t.Errorf("urgency %d: %d writes; want %d", u, writes, want)
		}
	}
}

func TestRetriesSlowDownToALimit(t *testing.T) {
	p := newPace()
	for range 100 {
		p.retry.fail(start)
	}
	if wait := p.due(start, immediate, 0).Sub(start); wait < lastRetry/2 || wait > lastRetry {
		t.Errorf("the next attempt is after %s; want between %s and %s", wait, lastRetry/2, lastRetry)
	}
}
