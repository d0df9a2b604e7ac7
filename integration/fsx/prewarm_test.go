//go:build lustre

package fsx

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/prewarm"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/measure"
)

func runPrewarm(t testing.TB, g *lab.Guest, wantCode int, command string) (p prewarm.Progress, stderr string) {
	t.Helper()
	result, err := g.Exec(lab.Context(t), command+" -o json", nil)
	lab.Check(t, err)
	if err := json.Unmarshal([]byte(result.Stdout), &p); err != nil || result.ExitCode != wantCode {
		t.Fatalf("%s: %+v, %v; want JSON and exit code %d", command, result, err, wantCode)
	}
	return p, result.Stderr
}

// queuedRestores lists the FIDs in the server's own queue, as often as they are in it.
func queuedRestores(t *testing.T, server *lab.Server) []string {
	return sortedWords(server.Sh(t, `lctl get_param -n mdt.*.hsm.actions | sed -n 's/.* fid=\([^ ]*\) .*action=RESTORE.*status=WAITING.*/\1/p'`))
}

func sortedWords(text string) []string { return slices.Sorted(strings.FieldsSeq(text)) }

func TestPrewarm(t *testing.T) {
	l := lab.New(t)
	server := l.Server(t, lab.ServerOptions{}, "testfs")
	setCoordinator(t, server, "enabled", "enabled")
	trees, err := lab.LustreTrees()
	lab.Check(t, err)
	var g *lab.Guest
	for _, tree := range trees {
		g = stockClient(t, l, server, tree.Version)
		t.Run("a "+tree.Version+" client queues exactly the released files", func(t *testing.T) {
			queuesExactlyTheReleased(t, server, g, mountPoint+"/"+tree.Version)
		})
	}

	t.Run("a stopped coordinator is named", func(t *testing.T) {
		setCoordinator(t, server, "shutdown", "stopped")
		defer setCoordinator(t, server, "enabled", "enabled")
		g.Sh(t, "cd %s; echo x >lone; lfs hsm_set --exists --archived lone; lfs hsm_release lone", mountPoint)
		if _, stderr := runPrewarm(t, g, 1, "lustre-agent prewarm "+mountPoint+"/lone"); !strings.Contains(stderr, "coordinator is not running") {
			t.Errorf("stderr = %q", stderr)
		}
	})

	t.Run("wait ends when the data is back", func(t *testing.T) {
		server.Sh(t, "lctl set_param mdt.*.hsm_control=purge mdt.*.hsm.loop_period=1 mdt.*.hsm.max_requests=16")
		startCopytool(t, g)
		dir := mountPoint + "/wait"
		sums := g.Sh(t, "mkdir %[1]s; cd %[1]s; for i in $(seq 20); do head -c 10000 /dev/urandom >f$i; done; md5sum *", dir)
		archiveAndRelease(t, g, dir+"/*")
		got, _ := runPrewarm(t, g, 0, "lustre-agent prewarm --wait --max-pending 4 --parallel 2 "+dir)
		if got.Released != 20 || got.Restored != 20 || got.RestoredBytes != 200_000 {
			t.Errorf("got %+v; want 20 files and 200000 bytes restored", got)
		}
		if after := g.Sh(t, "cd %s; if lfs hsm_state * | grep released; then exit 1; fi; md5sum *", dir); after != sums {
			t.Errorf("the files were\n%s\nand are\n%s", sums, after)
		}
	})

	t.Run("the timeout holds with the server dead", func(t *testing.T) {
		l.Fault(t, lab.Fault{Kind: lab.Blackhole, Server: server.Addr()})
		// The kernel may keep the process until the server is back, so only its words are awaited.
		g.Sh(t, "lustre-agent prewarm --timeout 3s %s >/tmp/dead.log 2>&1 &", mountPoint)
		g.Await(t, "grep 'not done after 3s' /tmp/dead.log")
	})
}

func queuesExactlyTheReleased(t *testing.T, server *lab.Server, g *lab.Guest, dir string) {
	want := append(queuedRestores(t, server), sortedWords(g.Sh(t, `mkdir %[1]s; cd %[1]s
		mkdir -p tree/a/deep tree/b tree/empty tree/mounted outside
		for d in tree/a/deep tree/b; do for i in $(seq 30); do echo data >$d/cold$i; echo data >$d/kept$i; echo data >$d/new$i; done; done
		echo data >'tree/cold with blanks'; echo data >outside/cold
		sync
		find . -name 'cold*' -print0 -o -name 'kept*' -print0 | xargs -0 lfs hsm_set --exists --archived
		find . -name 'cold*' -print0 | xargs -0 -n 40 lfs hsm_release
		ln tree/b/cold1 tree/hard; mount -t tmpfs none tree/mounted
		find tree -name 'cold*' -print0 | xargs -0 -n 1 lfs path2fid`, dir))...)
	slices.Sort(want)

	command := "setpriv --reuid 1000 --regid 1000 --clear-groups lustre-agent prewarm " + dir + "/tree"
	progress := prewarm.Progress{Directories: 5, Files: 182, Released: 62, ReleasedBytes: 310, Queued: 61, AlreadyQueued: 1, OtherMounts: 1}
	for _, run := range []string{"first", "second"} {
		if got, _ := runPrewarm(t, g, 0, command); got != progress {
			t.Errorf("%s run: %+v; want %+v", run, got, progress)
		}
		if got := queuedRestores(t, server); !slices.Equal(got, want) {
			t.Errorf("after the %s run the server has queued %v; want %v", run, got, want)
		}
		progress.Queued, progress.AlreadyQueued = 0, 62
	}
	if got, stderr := runPrewarm(t, g, 1, "lustre-agent prewarm --wait --timeout 10s --progress 1s "+dir+"/tree/b/cold1"); got.Restored != 0 || !strings.Contains(stderr, "not done after 10s") {
		t.Errorf("waiting with no copytool: %+v, %q", got, stderr)
	}
}

// BenchmarkPrewarmWalk alternates the commands, each on cold caches.
func BenchmarkPrewarmWalk(b *testing.B) {
	const directories, filesEach, rounds = 10, 100, 5
	l := lab.New(b)
	server := l.Server(b, lab.ServerOptions{}, "testfs")
	g := stockClient(b, l, server, "2.15")
	g.Sh(b, `cd %s; for d in $(seq %d); do mkdir $d; for f in $(seq %d); do echo x >$d/$f; done; done; sync
		find . -name '*0' -type f | xargs lfs hsm_set --exists --archived
		find . -name '*0' -type f | xargs -n 40 lfs hsm_release`, mountPoint, directories, filesEach)
	commands := []struct{ name, script string }{
		{"prewarm", "lustre-agent prewarm --dry-run --progress 0 . | cut -d' ' -f3"},
		{"lfs", "find . -type f -print0 | xargs -0 lfs hsm_state | grep -c released"},
		{"lfs-P16", "find . -type f -print0 | xargs -0 -P 16 -n 64 lfs hsm_state | grep -c released"},
	}
	times := make([]measure.Series, len(commands))
	for range rounds {
		for i, command := range commands {
			g.Sh(b, "lctl set_param ldlm.namespaces.*.lru_size=clear; echo 2 >/proc/sys/vm/drop_caches")
			start := time.Now()
			if found := g.Sh(b, "cd %s; %s", mountPoint, command.script); found != fmt.Sprint(directories*filesEach/10) {
				b.Fatalf("%s found %s released files", command.name, found)
			}
			times[i].Add(time.Since(start))
		}
	}
	for i, command := range commands {
		times[i].Report(b, command.name+"-ms")
	}
	times[0].Over(times[1]).Report(b, "prewarm/lfs")
}
