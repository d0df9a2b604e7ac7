package kube

import (
	"fmt"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func TestAnEvictionIsTheNodesOwnOnlyAwayFromAnOutage(t *testing.T) {
	f := newEventFilter()
	for _, step := range []struct {
		after  time.Duration
		reason snapshot.Reason
		want   bool
	}{
		{0, snapshot.Mounted, true},
		{time.Minute, snapshot.ServerUnreachable, false},
		{time.Hour, snapshot.Mounted, false},
		{time.Hour + time.Minute, snapshot.Mounted, false},
		{time.Hour + 3*time.Minute, snapshot.Mounted, true},
	} {
		now := start.Add(step.after)
		f.observe(now, stateWith(step.reason))
		if got := f.admits(now, snapshot.Event{Reason: snapshot.Evicted, FileSystem: "scratch"}); got != step.want {
			t.Errorf("after %s: admitted = %t; want %t", step.after, got, step.want)
		}
	}
}

func TestEventsInAnHourOfDrift(t *testing.T) {
	for fileSystems, want := range map[int]int{1: 12, 100: eventBurst + 11} {
		f, sent := newEventFilter(), 0
		for second := range 3600 {
			now := start.Add(time.Duration(second) * time.Second)
			f.observe(now, stateWith(snapshot.Mounted))
			if event := (snapshot.Event{Reason: snapshot.DriftCorrected, FileSystem: fmt.Sprint(second % fileSystems)}); f.admits(now, event) {
				f.sent(now, event)
				sent++
			}
		}
		if sent != want {
			t.Errorf("%d file systems: %d events; want %d", fileSystems, sent, want)
		}
	}
}
