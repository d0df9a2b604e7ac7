package node

import (
	"context"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// linkQuiet gathers the burst of events that comes with each pod's network.
const linkQuiet = 300 * time.Millisecond

// network is the LNet stage.
type network struct {
	job   job
	asked plan.LNetInput
	// stale says that something has changed since the job last started.
	stale   bool
	started time.Time

	// status has no reason until the first look.
	status    plan.LNetStatus
	port      uint16
	instances []lustre.Instance
	revivals  revivals
}

func (n *network) forget() { n.status, n.stale = plan.LNetStatus{}, true }

func (l *loop) lnetInput() plan.LNetInput {
	in := plan.LNetInput{Settings: plan.ParseLNet(l.accepted.Client.Spec.LNet), Simulated: l.host.Simulated}
	for _, m := range l.sortedMounts() {
		if m.foreign {
			continue
		}
		if source := m.serverSource(); len(source.Servers) > 0 {
			in.Needs = append(in.Needs, plan.Need{Key: source.String(), Servers: source.NIDs(), Required: m.required(), Unreached: m.unreached})
		}
		in.InUse = in.InUse || m.presence != plan.Absent || m.change.running && m.mounting
	}
	return in
}

func (l *loop) tendNetwork() {
	n := &l.network
	if !l.stack.networkUp || l.drain.job.running {
		return
	}
	in := l.lnetInput()
	if !reflect.DeepEqual(in.Needs, n.asked.Needs) || !reflect.DeepEqual(in.Settings, n.asked.Settings) || n.asked.InUse && !in.InUse || n.status.Reason == "" {
		n.job.next = time.Time{}
	} else if n.stale && n.started.Add(linkQuiet).Before(n.job.next) {
		n.job.next = n.started.Add(linkQuiet)
	}
	if n.asked.InUse = n.asked.InUse || in.InUse; !l.mayStart(&n.job) {
		return
	}
	n.asked, n.stale, n.started = in, false, l.now
	loaded := l.stack.result
	l.start(&n.job, time.Minute, func(ctx context.Context) func() {
		instances, listErr := l.host.Clients.Instances(ctx)
		in.InUse = in.InUse || len(instances) > 0 || listErr != nil
		status, err := l.convergeLNet(ctx, in, loaded.MissingDrivers)
		port := l.acceptPort()
		return func() {
			if n.port, n.job.next = port, l.after(calmPeriod); listErr == nil {
				n.instances = instances
			}
			if !l.stack.networkUp {
				return
			}
			l.applyNetwork(status, err)
		}
	})
}

func (l *loop) applyNetwork(status plan.LNetStatus, err error) {
	n := &l.network
	if err != nil {
		// A look that failed says nothing about the mounts, so their paths stand.
		status = n.status
		status.Verdict = lnetFailed(err)
	}
	if !status.Ready && status.Reason != n.status.Reason {
		l.event(true, status.Reason, "", status.Message)
	}
	if n.status = status; !status.Ready || len(status.Degraded) > 0 {
		n.job.next = l.backOff(2, calmPeriod)
	}
}

func lnetFailed(err error) snapshot.Verdict {
	return health.Fault(snapshot.LNetFailed, err.Error(), "read this node's kernel log for LNet's complaint")
}

func (l *loop) convergeLNet(ctx context.Context, in plan.LNetInput, missingDrivers []string) (plan.LNetStatus, error) {
	observe := func() (err error) {
		in.State, err = l.host.Network.Observe(ctx, in.Destinations())
		in.Owned = l.store.Boot.Get().LNet
		return err
	}
	if err := observe(); err != nil {
		return plan.LNetStatus{}, err
	}
	l.revive(in.State)
	changes := plan.LNet(in)
	if changes.Waiting = nil; l.readOnly || reflect.DeepEqual(changes, plan.LNetChanges{}) {
		return plan.JudgeLNet(in), nil
	}
	var changeErr error
	in.Refusals, changeErr = l.changeLNet(ctx, in, changes, missingDrivers)
	if err := observe(); err != nil {
		return plan.LNetStatus{}, err
	}
	status := plan.JudgeLNet(in)
	if changeErr != nil {
		status.Degraded = append(status.Degraded, snapshot.Impairment{Reason: snapshot.LNetFailed, Message: changeErr.Error()})
	}
	return status, nil
}

func (l *loop) acceptPort() uint16 {
	text, _ := l.host.Modules.Parameter("lnet", "accept_port")
	if port, err := strconv.ParseUint(text, 10, 16); err == nil {
		return uint16(port)
	}
	return lnet.DefaultPort
}

// lnetVerdict is the stage's verdict, also while it cannot run.
func (l *loop) lnetVerdict() snapshot.Verdict {
	switch {
	case l.stack.startFault.Reason != "":
		return l.stack.startFault
	case l.network.status.Reason == "" || !l.stack.networkUp:
		return health.Fault(snapshot.ModulesNotReady, "LNet waits for its modules", l.stack.result.Next)
	}
	verdict := l.network.status.Verdict
	if verdict.Reason == snapshot.NetworkDriverMissing {
		causes := l.stack.result.Degraded
		if at := slices.IndexFunc(causes, func(i snapshot.Impairment) bool { return i.Reason == verdict.Reason }); at >= 0 {
			verdict.Message += ": " + causes[at].Message
		}
	}
	return verdict
}
