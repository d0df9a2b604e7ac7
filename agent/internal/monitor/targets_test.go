package monitor

import (
	"slices"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// withOST answers as a server that is well does, and adds an OST of that server to the imports.
func withOST(ost lustre.Import) func(action.Action) action.Result {
	return func(a action.Action) action.Result {
		read, isRead := answer(a).(action.ImportsRead)
		if !isRead {
			return answer(a)
		}
		ost.Target = "fs-OST0000"
		ost.Kind = snapshot.OST
		ost.Server = read.Client.Imports[0].Server
		read.Client.Imports = append(read.Client.Imports, ost)
		return read
	}
}

// run takes turns for a while, and returns the last verdict.
func (n *node) run(length time.Duration, result func(action.Action) action.Result) (verdict snapshot.Verdict) {
	const turn = 200 * time.Millisecond
	for range length / turn {
		verdict = n.step(turn, result)
	}
	return verdict
}

func TestAnEvictionIsReportedUnlessOnlyACheckWasConnected(t *testing.T) {
	for _, tt := range []struct {
		name         string
		connectedFor time.Duration
		unwritten    bool
		want         bool
	}{
		{name: "lost just after a check", connectedFor: 5 * time.Second},
		{name: "a job has written since the check", connectedFor: 5 * time.Second, unwritten: true, want: true},
		{name: "a job has kept it connected", connectedFor: time.Minute, want: true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			n := newNode()
			n.run(5*time.Second, withOST(lustre.Import{State: lustre.Idle}))
			n.run(tt.connectedFor, withOST(lustre.Import{State: lustre.Full}))
			n.run(30*time.Second, withOST(lustre.Import{State: lustre.Connecting, Unwritten: tt.unwritten}))
			verdict := n.run(5*time.Second, withOST(lustre.Import{State: lustre.Full, Evictions: []int64{1}}))
			isEviction := func(i snapshot.Impairment) bool { return i.Reason == snapshot.Evicted }
			if !verdict.Ready || slices.ContainsFunc(verdict.Degraded, isEviction) != tt.want {
				t.Errorf("the mount is %+v; want it ready, and evicted %t", verdict, tt.want)
			}
		})
	}
}

func TestImportsThatAFailingMountTakesDownAreNoFault(t *testing.T) {
	deactivated := func(a action.Action) action.Result {
		read, isRead := answer(a).(action.ImportsRead)
		if !isRead {
			return answer(a)
		}
		read.Client.Imports[0].Deactivated = true
		return read
	}
	for mountID, want := range []snapshot.Reason{snapshot.Mounting, snapshot.TargetsUnavailable} {
		n := newNode()
		n.in.Subjects[0].Key.MountID = mountID
		if verdict := n.run(2*time.Second, deactivated); verdict.Reason != want {
			t.Errorf("with mount ID %d, the mount is %+v; want %s", mountID, verdict, want)
		}
	}
}

func TestAConnectionThatIsOlderThanALossDoesNotEndIt(t *testing.T) {
	n := newNode()
	n.run(5*time.Second, withOST(lustre.Import{State: lustre.Idle}))
	dead := func(ost lustre.Import) func(action.Action) action.Result {
		return func(a action.Action) action.Result {
			if _, isRead := a.(action.ReadImports); isRead {
				return withOST(ost)(a)
			}
			return timeOut(a)
		}
	}
	verdict := n.run(10*time.Second, dead(lustre.Import{State: lustre.Idle}))
	for turn := 0; turn < 20 && verdict.Reason == snapshot.ServerUnreachable; turn++ {
		verdict = n.step(200*time.Millisecond, dead(lustre.Import{State: lustre.Full, SinceReply: 11 * time.Second}))
	}
	if verdict.Reason != snapshot.ServerUnreachable {
		t.Errorf("the mount is %+v; want %s", verdict, snapshot.ServerUnreachable)
	}
}
