package latency

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const (
	period = 15 * time.Second
	kib    = 1 << 10
	mib    = 1 << 20
	mdt    = "fs-MDT0000"
	ost0   = "fs-OST0000"
	ost1   = "fs-OST0001"
)

// traffic is what one target does in each window.
type traffic struct {
	target   string
	count    int64
	each     time.Duration
	size     int64
	inFlight int64
	timeouts int64
}

var (
	light   = traffic{target: ost0, count: 15, each: 2 * time.Millisecond, size: 4 * kib}
	delayed = traffic{target: ost0, count: 2, each: 8 * time.Second, size: mib, inFlight: 1}
)

// mount keeps counts as the kernel does.
type mount struct {
	Tracker
	now    time.Time
	counts map[string]lustre.Requests
}

func newMount() *mount {
	m := &mount{now: time.Unix(1_800_000_000, 0), counts: map[string]lustre.Requests{}}
	m.run(1, traffic{target: mdt}, traffic{target: ost0}, traffic{target: ost1})
	return m
}

// run lets so many windows pass, and returns after how many of them the mount was slow. Targets with no traffic are idle.
func (m *mount) run(windows int, all ...traffic) (slow int) {
	imports := []lustre.Import{
		{Target: mdt, Kind: snapshot.MDT}, {Target: ost0, Kind: snapshot.OST}, {Target: ost1, Kind: snapshot.OST},
	}
	for range windows {
		m.now = m.now.Add(period)
		read := map[string]lustre.Requests{}
		for _, t := range all {
			r := m.counts[t.target]
			r.Timed, r.Counted = true, true
			r.All = r.All.Plus(lustre.Timing{Count: t.count, Time: time.Duration(t.count) * t.each})
			r.Work = r.All
			r.Bytes += t.count * t.size
			r.InFlight = t.inFlight
			r.Timeouts += t.timeouts
			m.counts[t.target], read[t.target] = r, r
		}
		m.Observe(m.now, imports, read)
		slow += len(m.Impairments())
	}
	return slow
}

func TestWhatIsSlow(t *testing.T) {
	busy := traffic{target: ost0, count: 4000, each: 30 * time.Millisecond, size: 4 * mib, inFlight: 8}
	fullLink := traffic{target: ost0, count: 400, each: 6 * time.Second, size: 4 * mib, inFlight: 160}
	at := func(target string, t traffic) traffic {
		t.target = target
		return t
	}
	taking := func(each time.Duration) traffic { return traffic{target: ost0, count: 20, each: each, size: 4 * kib} }
	for _, tt := range []struct {
		name        string
		usual, then []traffic
		slow        bool
	}{
		{"delayed writes", []traffic{light}, []traffic{delayed}, true},
		{"delayed writes that fill the pipe", []traffic{light}, []traffic{{ost0, 15, 8 * time.Second, 4 * mib, 8, 0}}, true},
		{"delayed from the agent's start", nil, []traffic{delayed}, true},
		{"no answer at all", []traffic{light}, []traffic{{target: ost0, inFlight: 1}}, true},
		{"a slow metadata server", []traffic{at(mdt, light)}, []traffic{{target: mdt, count: 5, each: 3 * time.Second}}, true},
		{"one slow OST beside a busy one", []traffic{light}, []traffic{delayed, at(ost1, busy)}, true},
		{"all slow, and far less moves than has before", []traffic{busy}, []traffic{fullLink}, true},
		{"far over its usual", []traffic{light}, []traffic{taking(2 * time.Second)}, true},
		{"the same time, where that is nearly usual", []traffic{taking(400 * time.Millisecond)}, []traffic{taking(2 * time.Second)}, false},
		{"far over its usual, but under the floor", []traffic{light}, []traffic{taking(900 * time.Millisecond)}, false},
		{"heavy I/O after an idle spell", []traffic{light}, []traffic{fullLink, at(ost1, fullLink)}, false},
		{"metadata behind the node's own I/O", []traffic{at(mdt, light)}, []traffic{fullLink, at(mdt, taking(2*time.Second))}, false},
		{"a starved agent's probes", []traffic{at(mdt, light)}, []traffic{{target: mdt, count: 1, each: 3 * time.Second}}, false},
	} {
		t.Run(tt.name, func(t *testing.T) {
			m := newMount()
			m.run(10, tt.usual...)
			m.run(100)
			if slow := m.run(20, tt.then...); (slow > 0) != tt.slow || tt.slow && slow < 17 {
				t.Errorf("slow after %d of 20 windows: %v; want slow to be %t", slow, m.Impairments(), tt.slow)
			}
		})
	}
}

func TestSpellBeginsAndEndsLateAndSaysTheSameThroughout(t *testing.T) {
	m := newMount()
	m.run(10, light)
	if slow := m.run(2, delayed) + m.run(1, light) + m.run(2, delayed); slow > 0 {
		t.Fatal("two slow windows in a row begin a spell")
	}
	const want = "[{Slow far slower than usual: fs-OST0000; at first fs-OST0000 took 8s for a request, where 2ms is usual}]"
	m.run(1, delayed)
	for i := range 6000 { // a day
		m.run(1, traffic{target: ost0, count: 5, each: time.Duration(2+i%3) * time.Second})
		if i%100 == 0 {
			m.run(2, light)
		}
		if got := fmt.Sprint(m.Impairments()); got != want {
			t.Fatalf("after %d windows: %s; want %s", i, got, want)
		}
	}
	if slow := m.run(10, light); slow != 2 {
		t.Errorf("slow for %d good windows; want 2", slow)
	}
}

func TestSpellEndsWhenNobodyUsesTheTarget(t *testing.T) {
	m := newMount()
	m.run(3, delayed)
	if slow := m.run(100); slow != int(memory/period) {
		t.Errorf("slow for %d idle windows; want %d", slow, memory/period)
	}
}

func TestOutageIsNotSlowness(t *testing.T) {
	for name, interrupt := range map[string]func(*mount){
		"of the mount":  func(m *mount) { m.Interrupt(m.now) },
		"of one target": func(m *mount) { m.InterruptTarget(m.now, ost0) },
	} {
		t.Run(name, func(t *testing.T) {
			m := newMount()
			m.run(10, light)
			slow := 0
			for range 10 {
				slow += m.run(1, traffic{target: ost0, inFlight: 8})
				interrupt(m)
			}
			slow += m.run(4, traffic{target: ost0, count: 8, each: 150 * time.Second}) + m.run(10, light)
			if slow > 0 {
				t.Errorf("slow after %d windows", slow)
			}
			if m.run(3, delayed) == 0 {
				t.Error("slowness is not found afterwards")
			}
		})
	}
}

func TestTotalsOutlastIdlenessAndClearing(t *testing.T) {
	m := newMount()
	m.run(2, traffic{target: ost0, count: 10, each: time.Second, inFlight: 3, timeouts: 1}, traffic{target: ost1, count: 1, each: 2 * time.Second, inFlight: 1})
	want := snapshot.Requests{
		Timed: true, Counted: true, SlowestTarget: ost1, SlowestSeconds: 2,
		OST: snapshot.RequestCounts{Answered: 22, Seconds: 24, InFlight: 4, Timeouts: 2},
	}
	if got := *m.Summary(); got != want {
		t.Errorf("got %+v; want %+v", got, want)
	}
	m.run(5, traffic{target: mdt})
	clear(m.counts)
	m.run(2, traffic{target: ost0, count: 1, each: time.Second})
	m.run(1, traffic{target: ost0, count: 1, each: 24 * time.Hour})
	if got, want := m.Summary().OST, (snapshot.RequestCounts{Answered: 23, Seconds: 25, Timeouts: 2}); got != want {
		t.Errorf("got %+v; want %+v", got, want)
	}
}

func TestTotalsNeverFall(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newMount()
		for range 20 {
			before := m.Summary().OST
			number := func(name string) int64 { return rapid.Int64Range(-1000, 1000).Draw(t, name) }
			m.run(1, traffic{ost0, number("count"), time.Duration(number("each")) * time.Minute, number("size"), number("in flight"), number("timeouts")})
			after := m.Summary().OST
			if after.Answered-before.Answered > 1000 || after.Seconds < before.Seconds || after.Timeouts-before.Timeouts > 1000 || after.InFlight > 1000 {
				t.Fatalf("the totals went from %+v to %+v", before, after)
			}
		}
	})
}
