package lustre

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"
	"pgregory.net/rapid"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func TestRequestsOfRealClients(t *testing.T) {
	const mdt, ost, micro = "testfs-MDT0000", "testfs-OST0000", time.Microsecond
	for version, want := range map[string]map[string]Requests{
		"2.15": {
			mdt: {Timed: true, All: Timing{16, 123969 * micro}, Work: Timing{14, 116499 * micro}},
			ost: {Timed: true, All: Timing{8, 304999 * micro}, Work: Timing{5, 291170 * micro}, Bytes: 16 << 20, Counted: true},
		},
		"2.17": {
			mdt: {Timed: true, All: Timing{17, 1034323 * micro}, Work: Timing{15, 1026566 * micro}},
			ost: {Timed: true, All: Timing{8, 260471 * micro}, Work: Timing{5, 245986 * micro}, Bytes: 16 << 20, Counted: true},
		},
	} {
		t.Run(version, func(t *testing.T) {
			archive, err := txtar.ParseFile("testdata/requests-" + version + ".txtar")
			if err != nil {
				t.Fatal(err)
			}
			dir := t.TempDir()
			if err := txtar.Write(archive, dir); err != nil {
				t.Fatal(err)
			}
			files := tree{roots: []string{dir + "/sys/kernel/debug", dir + "/proc/fs"}}
			m := Mount{Instance: files.instances()[0]}
			targets := files.targets(m.Instance)
			if got := files.readRequests(m, targets); !maps.Equal(got, want) {
				t.Errorf("got %+v; want %+v", got, want)
			}

			stats, _ := filepath.Glob(dir + "/sys/kernel/debug/lustre/*/*/stats")
			for _, path := range stats {
				if err := os.Remove(path); err != nil {
					t.Fatal(err)
				}
			}
			if got := files.readRequests(m, targets); len(got) != 1 || got[ost] != (Requests{Counted: true}) {
				t.Errorf("with no stats files: %+v; want only what the OST's import file says", got)
			}
			targets[1].State = Idle
			if got := files.readRequests(m, targets); len(got) != 0 {
				t.Errorf("an idle target was read: %+v", got)
			}
		})
	}
}

func TestRequestCountsRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		number := func(name string) int64 { return rapid.Int64Range(0, 1<<50).Draw(t, name) }
		count, sum := number("count"), number("sum")-number("clock step")
		timing := Timing{count, time.Duration(sum) * time.Microsecond}
		want := Requests{Timed: true, All: timing, Work: timing, Counted: true, InFlight: number("in flight"), Timeouts: number("timeouts")}
		stats := fmt.Sprintf("req_waittime  %d samples [usecs] 1 2 %d 3\nost_write %[1]d samples [usec] 1 2 %[2]d 3", count, sum)
		details := fmt.Sprintf("    rpcs:\n       inflight: %d\n       unregistering: 9\n       timeouts: %d\n", want.InFlight, want.Timeouts)
		if got := parseRequests(snapshot.OST, stats, details); got != want {
			t.Errorf("got %+v; want %+v", got, want)
		}
	})
}

func FuzzRequests(f *testing.F) {
	f.Add("req_waittime 8 samples [usecs] 2803 89986 304999 20792359465", "inflight: 1\ntimeouts: 2")
	f.Fuzz(func(t *testing.T, stats, details string) {
		got := parseRequests(snapshot.MDT, stats, details)
		if !got.Timed && got.All.Mean() != 0 || !got.Counted && got.InFlight != 0 {
			t.Errorf("%+v has counts that it calls unknown", got)
		}
	})
}
