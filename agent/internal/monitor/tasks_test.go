package monitor

import (
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/internal/latency"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func TestTroubleBringsTheNextScanForward(t *testing.T) {
	clock := decide.Clock{Now: time.Unix(1_800_000_000, 0)}
	for cost, want := range map[time.Duration]time.Duration{40 * time.Millisecond: closePeriod, time.Second: decide.CalmPeriod} {
		var scans tasks
		scans.apply(clock, action.TasksScanned{Scan: lustre.Scan{Cost: cost}})
		calm := scans.nextAt.Sub(clock.Now)
		scans.hurry()
		if got := scans.nextAt.Sub(clock.Now); got != want || calm <= want {
			t.Errorf("after a scan of %v the next is due in %v, and in trouble %v; want %v", cost, calm, got, want)
		}
	}
}

func TestWhichTroubleMayBlockTasks(t *testing.T) {
	ready := snapshot.Verdict{Ready: true, Reason: snapshot.Mounted}
	for _, tt := range []struct {
		verdict snapshot.Verdict
		target  snapshot.Target
		want    bool
	}{
		{ready, snapshot.Target{Kind: snapshot.OST, State: snapshot.TargetIdle}, false},
		{ready, snapshot.Target{Kind: snapshot.OST, State: snapshot.TargetDeactivated}, false},
		{ready, snapshot.Target{Kind: snapshot.MGS, State: snapshot.TargetLost}, false},
		{ready, snapshot.Target{Kind: snapshot.OST, State: snapshot.TargetLost}, true},
		{snapshot.Verdict{Reason: snapshot.Unresponsive}, snapshot.Target{Kind: snapshot.MDT, State: snapshot.TargetUp}, true},
	} {
		if got := mayBlockTasks(&latency.Tracker{}, tt.verdict, []snapshot.Target{tt.target}); got != tt.want {
			t.Errorf("%s with %+v: %t", tt.verdict.Reason, tt.target, got)
		}
	}
}
