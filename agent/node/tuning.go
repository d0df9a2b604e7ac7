package node

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

// tuning keeps the tunables of one mount, or of the whole node.
type tuning struct {
	job     job
	wanted  []plan.Tunable
	targets int
	done    bool
	report  []snapshot.Tunable
}

// complaint names the first tunable that is not as wanted.
func (t *tuning) complaint() string {
	for _, tunable := range t.report {
		if tunable.State != snapshot.TunableApplied {
			return fmt.Sprintf("%s=%s: %s", tunable.Name, tunable.Value, tunable.Message)
		}
	}
	return ""
}

// tendTuning applies a mount's tunables or, with no mount, the node's.
func (l *loop) tendTuning(t *tuning, m *attachment) {
	boot := l.store.Boot.Get()
	written, stage, targets := boot.Tunables, "node", 0
	var resource *v1.LustreFileSystem
	var handle lustre.Mount
	if m != nil {
		written, stage, targets = m.record.Tunables, m.name, len(m.watch.client.Imports)
		resource, handle = m.resource, m.handle()
	} else if !l.stack.result.Ready || l.drain.active {
		t.done = false
		return
	}
	if l.tearingDown {
		boot.ServerSettings = nil
	}
	wanted := plan.Tunables(boot.ServerSettings, l.accepted.Client.Spec, l.host.Facts, resource)
	if len(wanted)+len(written) == 0 {
		t.wanted, t.report, t.done = nil, nil, true
		return
	}
	fresh := t.done && targets > t.targets
	if fresh || !t.done || !slices.Equal(wanted, t.wanted) {
		t.job.next = time.Time{}
	}
	if !l.mayStart(&t.job) {
		return
	}
	t.wanted, t.targets = wanted, targets
	request := lustre.Tuning{Mount: handle, Settings: plan.Settings(wanted, written, fresh), CheckOnly: l.readOnly}
	l.start(&t.job, callTimeout, func(ctx context.Context) func() {
		begun := time.Now()
		outcomes, err := l.host.Clients.Tune(ctx, request)
		tuned := plan.ReadOutcomes(wanted, written, fresh, outcomes)
		if len(tuned.Set) > 0 || err != nil {
			l.noteStep(stage, "set "+health.List(tuned.Set), time.Since(begun), err)
		}
		return func() {
			if t.done, t.job.next = true, l.after(max(calmPeriod, time.Duration(targets)*50*time.Millisecond)); err == nil {
				t.report = tuned.Report
				l.keepTuned(t, m, tuned)
			}
		}
	})
}

func (l *loop) keepTuned(t *tuning, m *attachment, tuned plan.Tuned) {
	name := ""
	switch {
	case m == nil:
		l.store.Boot.Update(func(boot *state.Boot) { boot.Tunables = tuned.Written })
	case t != &m.watch.tuning || m.record.Path == "":
		return
	default:
		name = m.name
		m.counters.DriftCorrections += uint64(len(tuned.Drifted))
		l.editRecord(m, func(r *state.Mount) { r.Tunables = tuned.Written })
	}
	if len(tuned.Drifted) > 0 {
		l.event(false, snapshot.DriftCorrected, name, "set back "+health.List(tuned.Drifted))
	}
}
