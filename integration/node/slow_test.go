//go:build lustre

package node

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/rig"
)

var notSlow = rig.FileSystem("scratch", "not slow", func(fs *snapshot.FileSystem) bool {
	return !slices.ContainsFunc(fs.Degraded, func(i snapshot.Impairment) bool { return i.Reason == snapshot.Slow })
})

// keepWriting has a job rewrite so many MiB and sync them, again and again.
func (c client) keepWriting(mebibytes int, pause time.Duration) (stop func()) {
	c.t.Helper()
	c.sh(`touch /tmp/write; (while [ -e /tmp/write ]; do
	dd if=/dev/zero of=%s/data bs=1M count=%d conv=fsync,notrunc status=none || true; sleep %g
done; touch /tmp/written) &`, rig.MountRoot("scratch"), mebibytes, pause.Seconds())
	return func() {
		c.sh("rm /tmp/write")
		c.guest.Await(c.t, "rm /tmp/written")
	}
}

func wantHeavyIONotSlow(t *testing.T, c client) {
	first := c.Await()
	stop := c.keepWriting(64, 0)
	defer stop()
	wasSlow, longest := false, 0.0
	last := c.Await(rig.Condition{Text: "a minute of heavy I/O", Holds: func(n *snapshot.Node) bool {
		wasSlow = wasSlow || !notSlow.Holds(n)
		longest = max(longest, n.FileSystem("scratch").Requests.SlowestSeconds)
		return n.Time.Sub(first.Time) > 70*time.Second
	}})
	written := last.FileSystem("scratch").IO.WrittenBytes - first.FileSystem("scratch").IO.WrittenBytes
	rate := float64(written>>20) / last.Time.Sub(first.Time).Seconds()
	t.Logf("%.1f MiB/s, and up to %.2f s a request", rate, longest)
	switch {
	case wasSlow && rate < 10:
		t.Skip("SKIPPED, NOT PROVED: this host is so busy that the server really was slow")
	case wasSlow:
		t.Error("the file system was called slow")
	}
}

func TestSlowServer(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		l := lab.New(t)
		server := l.Server(t, lab.ServerOptions{}, "testfs")
		c := clientOfOwnLab(t, l, version)
		c.Configure(rig.FileSystemYAML("scratch", server.Source("testfs")))
		c.Start()
		c.Await(rig.Ready)
		stop := c.keepWriting(1, time.Second)
		c.Await(rig.FileSystem("scratch", "timing its writes", func(fs *snapshot.FileSystem) bool {
			return fs.Requests != nil && fs.Requests.OST.Answered > 10
		}))

		// The server pauses for 8 s in each read and write.
		server.Sh(t, "lctl set_param fail_val=8 fail_loc=0x214")
		state := c.Await(rig.Degraded("scratch", snapshot.Slow), rig.Ready)
		t.Log(rig.Describe(state))
		requests := state.FileSystem("scratch").Requests
		if requests.SlowestTarget != "testfs-OST0000" || requests.SlowestSeconds < 7 {
			t.Errorf("requests: %+v; want testfs-OST0000 as the slowest, at 8 s or so", requests)
		}
		rig.WantText(t, c.Run(0, "status"), "Slow", "far slower than usual: testfs-OST0000", "slowest: testfs-OST0000")
		rig.WantText(t, c.Run(0, "doctor"), "Slow: far slower than usual: testfs-OST0000")
		rig.WantText(t, c.Page(http.StatusOK, "/metrics"),
			`filesystem_degraded{filesystem="scratch",reason="Slow"} 1`,
			`filesystem_slowest_target_info{filesystem="scratch",target="testfs-OST0000"} 1`,
			`filesystem_request_seconds_total{filesystem="scratch",kind="OST"}`)
		c.Await(rig.FileSystem("scratch", "with a write in flight", func(fs *snapshot.FileSystem) bool {
			return fs.Requests.OST.InFlight > 0
		}))

		server.Sh(t, "lctl set_param fail_loc=0")
		c.Await(notSlow, rig.Ready)

		heal := c.CutOff(server.Addr().String())
		c.Await(rig.NotReady)
		c.Keeps(30*time.Second, rig.NotReady)
		heal()
		c.Await(rig.Ready, notSlow)
		c.Keeps(45*time.Second, notSlow)

		stop()
		t.Run("heavy I/O after light", func(t *testing.T) { wantHeavyIONotSlow(t, c.in(t)) })

		c.sh("mount -t securityfs none /sys/kernel/security || true; echo integrity >/sys/kernel/security/lockdown")
		state = c.Await(rig.Ready, rig.FileSystem("scratch", "untimed", func(fs *snapshot.FileSystem) bool { return !fs.Requests.Timed }))
		if got, want := state.FileSystem("scratch").Requests.Counted, strings.HasPrefix(version, "2.15"); got != want {
			t.Errorf("under lockdown, requests in flight are counted: %t; want %t", got, want)
		}
	})
}
