package lustre

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// recorded is the kernel's files as a real client showed them, with testfs mounted from 10.77.0.2 and its second OST on 10.77.0.3.
type recorded struct {
	tree
	dir   string
	mount Mount
}

func eachRecording(t *testing.T, test func(*testing.T, recorded)) {
	for _, version := range []string{"2.15", "2.17"} {
		t.Run(version, func(t *testing.T) { test(t, loadRecording(t, version)) })
	}
}

func loadRecording(t testing.TB, version string) recorded {
	archive, err := txtar.ParseFile("testdata/" + version + ".txtar")
	if err != nil {
		t.Fatal(err)
	}
	r := recorded{dir: t.TempDir()}
	if err := txtar.Write(archive, r.dir); err != nil {
		t.Fatal(err)
	}
	r.roots = []string{r.dir + "/sys/fs", r.dir + "/proc/fs", r.dir + "/sys/kernel/debug"}
	instances := r.instances()
	if len(instances) != 1 || instances[0].FSName != "testfs" {
		t.Fatalf("instances = %v; want one of testfs", instances)
	}
	r.mount = Mount{Instance: instances[0], MGS: "10.77.0.2@tcp"}
	return r
}

func (r recorded) put(t *testing.T, name, text string) {
	t.Helper()
	if err := r.writeFile(name, text); err != nil {
		t.Fatal(err)
	}
}

func TestReadFindsEveryTargetAndItsServer(t *testing.T) {
	eachRecording(t, func(t *testing.T, r recorded) {
		client, err := r.read(r.mount, true)
		var got []string
		for _, imp := range client.Imports {
			if got = append(got, imp.Target+" "+imp.Server.String()); !imp.State.Healthy() || imp.Deactivated || imp.FailedOver {
				t.Errorf("%+v is not plainly healthy", imp)
			}
		}
		want := []string{"testfs-MDT0000 10.77.0.2@tcp", "testfs-OST0000 10.77.0.2@tcp", "testfs-OST0001 10.77.0.3@tcp", "MGS 10.77.0.2@tcp"}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("read = %q, %v; want %q", got, err, want)
		}
		if client.ServerVersion != "2.17.0.0" || client.IO.WrittenBytes != 2<<20 || client.IO.ReadBytes != 2<<20 || client.IO.Operations["open"] == 0 {
			t.Errorf("server %s, I/O %+v; want 2.17.0.0, and 2 MiB each way", client.ServerVersion, client.IO)
		}
	})
}

func TestHealthNeedsNothingThatLockdownCloses(t *testing.T) {
	eachRecording(t, func(t *testing.T, r recorded) {
		for _, name := range []string{"stats", "import"} {
			closed, _ := filepath.Glob(r.dir + "/sys/kernel/debug/lustre/*/*/" + name)
			for _, path := range closed {
				_ = os.Remove(path)
			}
		}
		client, err := r.read(r.mount, true)
		if err != nil || len(client.Imports) != 4 || client.IO != nil || client.Imports[0].State != Full || client.Imports[0].Server.Host == "" {
			t.Errorf("read = %+v, %v; want four imports with their servers, and no statistics", client, err)
		}
	})
}

func TestReadOfAnInstanceThatHasGone(t *testing.T) {
	r := loadRecording(t, "2.15")
	r.mount.Instance.ID = "0000000000000000"
	if _, err := r.read(r.mount, false); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v; want ErrNotExist", err)
	}
}

func TestReconnectNeverTouchesAWorkingImport(t *testing.T) {
	eachRecording(t, func(t *testing.T, r recorded) {
		targets := r.targets(r.mount.Instance)
		r.put(t, r.mount.dir(targets[2])+"state", "current_state: DISCONN\n")
		if err := r.reconnect(r.mount, targets); err != nil {
			t.Fatal(err)
		}
		for i, target := range targets {
			if text, _ := r.readFile(r.mount.dir(target) + "import"); (text == "connection=10.77.0.3@tcp") != (i == 2) || (i != 2) != strings.HasPrefix(text, "import:") {
				t.Errorf("%s's import file holds %.30q", target.Target, text)
			}
		}
	})
}

func TestResendTouchesOnlyAConnectedImportThatAwaitsAnAnswer(t *testing.T) {
	for _, tt := range []struct {
		state, inFlight string
		want            bool
	}{
		{"FULL", "1", true},
		{"FULL", "0", false},
		{"CONNECTING", "1", false},
		{"REPLAY_WAIT", "3", false},
	} {
		t.Run(tt.state+" with "+tt.inFlight, func(t *testing.T) {
			eachRecording(t, func(t *testing.T, r recorded) {
				target := r.targets(r.mount.Instance)[2]
				file := r.mount.dir(target) + "import"
				text, _ := r.readFile(file)
				text = strings.NewReplacer("state: FULL", "state: "+tt.state, "state: IDLE", "state: "+tt.state,
					"inflight: 0", "inflight: "+tt.inFlight).Replace(text)
				r.put(t, file, text)

				resent, err := r.resend(r.mount, []Import{target})

				text, _ = r.readFile(file)
				written, named := text == "connection=10.77.0.3@tcp", slices.Contains(resent, target.Target)
				if err != nil || written != tt.want || named != tt.want {
					t.Errorf("resend = %q, %v, and the import file holds %.30q; want a new connection: %v", resent, err, text, tt.want)
				}
			})
		})
	}
}

func (r recorded) tuneOne(m Mount, name, value string) Outcome {
	return r.tune(Tuning{Mount: m, Settings: []Setting{{Name: name, Value: value}}})[0]
}

func TestTunablesAlreadyInForceAreNotWritten(t *testing.T) {
	eachRecording(t, func(t *testing.T, r recorded) {
		r.put(t, "ldlm/namespaces/MGC10.77.0.2@tcp/lru_max_age", "600000")
		for name, value := range map[string]string{
			"osc.*.max_rpcs_in_flight": "32", "osc.*OST*.max_pages_per_rpc": "4M", "ldlm.namespaces.MGC10.77.0.2@tcp.lru_max_age": "600s",
		} {
			got := r.tune(Tuning{Mount: r.mount, CheckOnly: true, Settings: []Setting{{Name: name, Value: value}}})[0]
			if got.State != snapshot.TunableApplied {
				t.Errorf("%s=%s: %+v; want it found in force", name, value, got)
			}
		}
	})
}

func TestTunableReachesOnlyItsOwnMount(t *testing.T) {
	eachRecording(t, func(t *testing.T, r recorded) {
		other := r.dir + "/sys/fs/lustre/osc/home-OST0000-osc-ffff000000000001/max_rpcs_in_flight"
		if err := errors.Join(os.MkdirAll(filepath.Dir(other), 0o700), os.WriteFile(other, []byte("8"), 0o600)); err != nil {
			t.Fatal(err)
		}
		if got := r.tuneOne(r.mount, "osc.*.max_rpcs_in_flight", "64"); !got.Changed || got.Replaced != "32" {
			t.Errorf("got %+v; want 32 replaced", got)
		}
		if got := r.tuneOne(Mount{}, "*.*.max_rpcs_in_flight", "1"); got.State != snapshot.TunableUnknown {
			t.Errorf("a node-wide name reached the mounts' devices: %+v", got)
		}
		if text, _ := os.ReadFile(other); string(text) != "8" {
			t.Errorf("another file system's value is now %s", text)
		}
	})
}

func TestNameCannotLeaveLustresTreesOrRunAnAction(t *testing.T) {
	r := loadRecording(t, "2.15")
	outside := r.dir + "/sys/fs/outside"
	if err := errors.Join(os.WriteFile(outside, []byte("1"), 0o600), os.Symlink(outside, r.dir+"/sys/fs/lustre/link"), os.Symlink("..", r.dir+"/sys/fs/lustre/up")); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"../outside", "...outside", "link", "up.outside", "*.outside", "/sys/fs/outside", ""} {
		if got := r.tuneOne(Mount{}, name, "2"); got.State != snapshot.TunableUnknown {
			t.Errorf("%q: %+v; want it unknown", name, got)
		}
	}
	for _, name := range []string{"osc.*.active", "osc.*.act*", "mdc.*.import"} {
		if got := r.tuneOne(r.mount, name, "0"); got.State != snapshot.TunableRejected || got.Changed {
			t.Errorf("%q: %+v; want it refused", name, got)
		}
	}
}

func TestLaterOfTwoNamesForOneFileWinsForGood(t *testing.T) {
	r := loadRecording(t, "2.17")
	tuning := Tuning{Mount: r.mount, Settings: []Setting{{Name: "osc.testfs-*.max_rpcs_in_flight", Value: "4"}, {Name: "osc.*.max_rpcs_in_flight", Value: "32"}}}
	for _, outcome := range r.tune(tuning) {
		if outcome.Changed {
			t.Errorf("%+v; want the value left at 32", outcome)
		}
	}
}

func TestOnlyAWholeNoticeIsPassedOn(t *testing.T) {
	r := loadRecording(t, "2.17")
	name := "osc.testfs-OST0001-osc-" + r.mount.Instance.ID + ".import"
	for _, value := range []string{"connection=10.77.0.4@tcp", "connection=<none>::2", "connection=10.77.0.4@tcp::x", "0"} {
		if notice, ok := ParseNotice(name, value); ok {
			t.Errorf("%q passes as %+v", value, notice)
		}
	}
	notice, ok := ParseNotice(name, "connection=10.77.0.4@tcp::2")
	err := r.pass([]Notice{notice})
	if text, _ := r.readFile(r.mount.dir(notice.Target) + "import"); !ok || err != nil || text != "connection=10.77.0.4@tcp::2" {
		t.Errorf("the import got %.40q (%t, %v)", text, ok, err)
	}
}

func TestCheckOnlyTellsTheValueThatAWriteWouldReplace(t *testing.T) {
	r := loadRecording(t, "2.15")
	settings := []Setting{{Name: "osc.*.max_rpcs_in_flight", Value: "64"}}
	checked := r.tune(Tuning{Mount: r.mount, CheckOnly: true, Settings: settings})[0]
	written := r.tune(Tuning{Mount: r.mount, Settings: settings})[0]
	if checked.Found != "32" || written.Replaced != "32" {
		t.Errorf("the check gave %+v and the write %+v; want 32 found, then replaced", checked, written)
	}
}

func TestUnwrittenAddsUpTheTargets(t *testing.T) {
	r := loadRecording(t, "2.15")
	for _, target := range r.targets(r.mount.Instance) {
		file := r.dir + "/sys/fs/lustre/" + r.mount.dir(target) + dirtyFiles[target.Kind]
		if err := os.WriteFile(file, []byte("4096\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := r.unwritten(r.mount); got != 3*4096 || err != nil {
		t.Errorf("unwritten = %d, %v; want a page for each of 3 targets", got, err)
	}
	r.mount.Instance.ID = "0000000000000000"
	if _, err := r.unwritten(r.mount); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("of an instance that has gone: %v; want ErrNotExist", err)
	}
}
