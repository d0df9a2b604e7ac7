//go:build lustre

package failover

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/integration/lab"
)

// Each row is one long experiment, so run them with -benchtime=1x. One fault serves every subject.

var runs = flag.Int("runs", 5, "how often each row of a benchmark repeats its fault")

const (
	// idleAfter is long enough for an unused import to disconnect, and for its server to have recorded that.
	idleAfter = 27 * time.Second
	// takeOverAfter stands for the time that a cluster manager takes to fence a server. It is the same with and without
	// the agent, since Lustre's own retries slow down as an outage goes on.
	takeOverAfter = 15 * time.Second
	// stallAfter is well beyond the time that the witness takes to write again after a blackhole, unless it has stalled.
	stallAfter = 90 * time.Second
)

// BenchmarkPair has the target of each row alone on A, and all others on B.
func BenchmarkPair(b *testing.B) {
	x := newExperiment(b, lab.PairOptions{}, "idle", "busy")
	for _, row := range []struct{ name, target string }{{"OST", "OST0000"}, {"MDT", "MDT0000"}, {"MGS", lab.MGS}} {
		x.row("Failover"+row.name, row.target, func(x experiment) { x.failOverAndBack(row.target) })
		if row.target == lab.MGS {
			continue
		}
		x.row("Blackhole"+row.name, row.target, experiment.blackhole)
		// With this name, a pattern that chooses the failover also chooses its baseline.
		x.withoutAgents().row("Failover"+row.name+"NoAgent", row.target, func(x experiment) { x.failOverAndBack(row.target) })
	}
}

// BenchmarkIdleOST times how long idle clients take to find that one of ten OSTs is gone.
func BenchmarkIdleOST(b *testing.B) {
	x := newExperiment(b, lab.PairOptions{OSTs: 10}, "idle")
	// The agents check idle imports in turn. Without a random pause, each fault would meet the same part of that round.
	pause := func() { time.Sleep(rand.N(20 * time.Second)) }
	x.row("Unmounted", "OST0000", func(x experiment) {
		pause()
		x.unmount("OST0000")
		x.timeDetection(time.Now())
		x.takeOver(x.pair.A)
		x.settle()
	})
	x.row("ServerLost", "OST0000", func(x experiment) {
		pause()
		x.blackhole()
	})
}

// row runs a sub-benchmark. A run starts and ends with the target on A, and the clients settled.
func (x experiment) row(name, target string, run func(experiment)) {
	x.t.(*testing.B).Run(name, func(b *testing.B) {
		x = x.in(b, name)
		defer x.times.Print()
		for _, s := range x.stopped {
			agent := drive(b, s.guest)
			agent.Stop(syscall.SIGTERM)
			defer startInCluster(agent)
		}
		x.place(target)
		x.settle()
		for range *runs {
			run(x)
		}
	})
}

func (x experiment) blackhole() {
	heal := x.lab.Fault(x.t, lab.Fault{Kind: lab.Blackhole, Server: x.pair.A.Addr()})
	x.timeDetection(time.Now())
	heal()
	x.timeReturn(time.Now())
	x.settle()
}

// timeReturn waits until the agents' labels are ready, and then until the witness has written.
func (x experiment) timeReturn(healed time.Time) {
	x.await("recovered", func(s subject) bool { return !s.hasAgent || s.signal.Good() })
	x.add("healed to ready", "the last agent", time.Since(healed))
	for time.Since(healed) < stallAfter {
		if written, err := x.witness.SyncedAfter(healed); err == nil {
			x.add("healed to written", "witness", written.Sub(healed))
			return
		}
		time.Sleep(time.Second)
	}
	// The witness has no agent to resend a lost write, and its writes to the other targets keep Lustre from timing that out.
	x.add("NOT written, watched for", "witness", time.Since(healed))
	paused := time.Now()
	x.witness.Pause(x.t, 3*time.Second)
	x.add("paused to written", "witness", x.witness.AwaitAfter(x.t, paused).Sub(paused))
}

// timeDetection waits for the agents to turn. It gives the busy stock clients a minute; idle ones may never turn.
func (x experiment) timeDetection(fault time.Time) {
	x.await("turned", func(s subject) bool {
		if len(s.signal.BadSince(fault)) > 0 {
			return true
		}
		return !s.hasAgent && (s.writer == nil || time.Since(fault) > time.Minute)
	})
	// A write that ended just before the fault may be reported just after it.
	if at, err := x.witness.SyncedAfter(fault.Add(time.Second)); err == nil {
		x.t.Fatalf("the witness wrote to every target %v after the fault", at.Sub(fault))
	}
	x.addTurns("turned", fault, time.Now())
}

// addTurns records when each signal first turned bad in an outage.
func (x experiment) addTurns(what string, fault, end time.Time) {
	for _, s := range x.subjects {
		spans := s.signal.BadSince(fault)
		if len(spans) == 0 {
			x.add(fmt.Sprintf("NOT %s, watched for", what), s.name, end.Sub(fault))
			continue
		}
		x.add(what, s.name, spans[0].From.Sub(fault))
	}
}

// outage is when a target went away, when its next mount began, and when that ended.
type outage struct{ fault, mounting, mounted time.Time }

func (x experiment) failOverAndBack(target string) {
	x.pair.PowerOff(x.pair.A)
	failover := outage{fault: time.Now()}
	time.Sleep(takeOverAfter)
	failover.mounting = time.Now()
	x.takeOver(x.pair.B)
	failover.mounted = time.Now()
	x.awaitWorking()
	// Only now, or its boot would take the host's CPUs from what is being timed.
	quiet := time.After(idleAfter)
	x.powerOn(x.pair.A)
	<-quiet
	x.awaitWorking()
	if target != lab.MGS {
		x.addTurns("turned by the power loss", failover.fault, failover.mounted)
	}
	x.addRecovery("failover", target, failover)

	failback := outage{fault: time.Now()}
	x.unmount(target)
	failback.mounting = time.Now()
	x.takeOver(x.pair.A)
	failback.mounted = time.Now()
	x.settle()
	x.addRecovery("failback", target, failback)
}

// addRecovery is called well after an outage, so that a late alarm counts too.
func (x experiment) addRecovery(what, target string, o outage) {
	if target == lab.MGS {
		for _, s := range x.subjects {
			x.add(what+": not ready while the witness wrote", s.name, x.witness.WritingDuring(s.signal.BadSince(o.fault)...))
		}
		return
	}
	canWrite := x.witness.AwaitAfter(x.t, o.mounting)
	x.add(what+": mounted to written", "witness", canWrite.Sub(o.mounted))
	for _, s := range slices.Concat(x.subjects, x.stopped) {
		if s.writer != nil {
			x.add(what+": mounted to written", s.name, s.writer.AwaitAfter(x.t, o.mounting).Sub(o.mounted))
		}
	}
	for _, s := range x.subjects {
		// Below zero, the subject was ready before the witness, which is a stock client, had found the target.
		var late time.Duration
		if spans := s.signal.BadSince(o.fault); len(spans) > 0 {
			late = spans[len(spans)-1].To.Sub(canWrite)
		}
		x.add(what+": ready after the witness", s.name, late)
	}
}
