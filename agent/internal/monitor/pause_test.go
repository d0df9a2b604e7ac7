package monitor

import (
	"context"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// node drives a monitor of one mount, whose server is well.
type node struct {
	*Monitor
	in      Input
	running []Probe
}

func newNode() *node {
	tcp := nid.Net{Type: nid.TCP}
	n := &node{in: Input{
		Subjects: []Subject{{Key: Key{Path: "/m", MountID: 1}, FileSystem: "fs", Source: "192.0.2.1@tcp:/fs"}},
		LNet:     plan.LNetStatus{Direct: []nid.Net{tcp}},
		CanPing:  true,
	}}
	n.in.LNet.Interfaces = []snapshot.Interface{{Network: "tcp", NID: "192.0.2.100@tcp", Up: true}}
	n.in.Now = time.Unix(1000, 0)
	n.Monitor = New(n.in.Now, nil, nil)
	return n
}

// step lets time pass, ends the running probes, and takes a turn. It returns the mount's verdict.
func (n *node) step(d time.Duration, result func(action.Action) action.Result) snapshot.Verdict {
	n.in.Now = n.in.Now.Add(d)
	for _, probe := range n.running {
		n.Apply(n.in.Clock, probe.ID, result(probe.Action))
	}
	n.Judge(n.in)
	n.running = n.Schedule(n.in, nil).Probes
	return n.Health(n.in.Subjects[0].Key).Verdict
}

func answer(a action.Action) action.Result {
	switch a.(type) {
	case action.ReadImports:
		mdt := lustre.Import{Target: "fs-MDT0000", Kind: snapshot.MDT, State: lustre.Full}
		mdt.Server = nid.NID{Host: "192.0.2.1", Net: nid.Net{Type: nid.TCP}}
		return action.ImportsRead{Instance: lustre.Instance{FSName: "fs", ID: "1"}, Client: lustre.Client{Imports: []lustre.Import{mdt}}}
	case action.LookUp:
		return action.LookedUp{}
	case action.Ping:
		return action.Pinged{Answered: true}
	default:
		return action.Done{}
	}
}

func timeOut(a action.Action) action.Result {
	switch a.(type) {
	case action.ReadImports:
		return action.ImportsRead{Err: context.DeadlineExceeded}
	case action.LookUp:
		return action.LookedUp{Err: context.DeadlineExceeded}
	case action.Ping:
		return action.Pinged{TimedOut: true, Port: lnet.PortDropped}
	default:
		return action.Done{}
	}
}

func TestDeadlinesThatPassWhileTheAgentDoesNotRunCountAgainstNobody(t *testing.T) {
	for _, starved := range []bool{true, false} {
		n := newNode()
		var verdict snapshot.Verdict
		for range 10 {
			verdict = n.step(time.Second, answer)
		}
		if !verdict.Ready {
			t.Fatalf("the mount is %+v at the start", verdict)
		}
		const gap = 12 * time.Second
		for turn := 0; turn < 30 && verdict.Ready; turn++ {
			if starved {
				n.Paused(n.in.Now.Add(gap), gap-time.Second)
			}
			verdict = n.step(gap, timeOut)
		}
		if verdict.Ready != starved {
			t.Errorf("with every probe past its deadline, and starved %t, the mount is %+v", starved, verdict)
		}
	}
}
