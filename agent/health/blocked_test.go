package health

import (
	"fmt"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func TestWhoIsBlockedAndSinceWhen(t *testing.T) {
	thread := func(pid int, call string) lustre.Waiter {
		return lustre.Waiter{Task: snapshot.Task{PID: pid}, Thread: pid, Call: call}
	}
	asleepSince := func(second float64, w lustre.Waiter) lustre.Waiter {
		w.Since = at(second)
		return w
	}
	reads, runs := thread(1, "read"), thread(1, lustre.Running)
	queued := thread(2, "open")
	queued.Queued = true
	sibling := reads
	sibling.Thread = 7
	for _, tt := range []struct {
		name string
		// scans are 10 s apart, from second 0.
		scans [][]lustre.Waiter
		want  string
	}{
		{"the kernel knows its age at the first scan", [][]lustre.Waiter{{asleepSince(-88, reads)}}, "1 since -88; "},
		{"it wakes each second", [][]lustre.Waiter{{asleepSince(-1, reads)}, {asleepSince(9, reads)}, {asleepSince(19, reads)}}, "1 since -1; "},
		{"it stood in line for a processor once", [][]lustre.Waiter{{reads}, {runs}, {reads}}, "1 since 0; "},
		{"it stays listed meanwhile", [][]lustre.Waiter{{reads}, {reads}, {reads}, {runs}}, "1 since 0; "},
		{"it computes inside Lustre", [][]lustre.Waiter{{runs}, {runs}, {runs}}, ""},
		{"it has begun to compute", [][]lustre.Waiter{{reads}, {reads}, {reads}, {runs}, {runs}}, ""},
		{"one is queued behind it", [][]lustre.Waiter{{reads, queued}, {reads, queued}, {reads, queued}}, "1 since 0; 2 since 0; "},
		{"one is queued behind something else", [][]lustre.Waiter{{queued}, {queued}, {reads, queued}}, ""},
		{"a process is as old as its oldest thread", [][]lustre.Waiter{{asleepSince(-20, reads), asleepSince(-50, sibling)}}, "1 since -50; "},
	} {
		t.Run(tt.name, func(t *testing.T) {
			var waits Waits
			for i, scan := range tt.scans {
				waits = waits.Next(at(float64(10*i)), scan)
			}
			got := ""
			for _, task := range waits.Blocked() {
				got += fmt.Sprintf("%d since %v; ", task.PID, task.Since.Sub(epoch).Seconds())
			}
			if got != tt.want {
				t.Errorf("blocked: %q; want %q", got, tt.want)
			}
		})
	}
}
