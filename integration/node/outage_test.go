//go:build lustre

package node

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/rig"
)

// wantResponsive checks what must hold during any fault. The times are logged and not judged, since the host may be busy.
func (c client) wantResponsive() {
	c.t.Helper()
	start := time.Now()
	rig.WantText(c.t, c.Page(http.StatusOK, "/metrics"), "lustre_agent_")
	took := time.Since(start)
	c.Page(http.StatusOK, "/healthz")
	size, err := c.guest.Footprint(lab.Context(c.t))
	lab.Check(c.t, err)
	c.t.Logf("/metrics took %v; %+v", took.Round(time.Millisecond), size)
	if size.Processes > 10 || size.Threads > 100 {
		c.t.Errorf("the agent has grown to %d processes and %d threads", size.Processes, size.Threads)
	}
}

// restartSick checks that SIGTERM ends the agent during a fault, and that the next agent does not take the node for healthy.
func (c client) restartSick(conditions ...rig.Condition) {
	c.t.Helper()
	c.Stop(syscall.SIGTERM)
	c.Start()
	c.Await()
	c.Keeps(2*time.Second, rig.NotReady)
	c.Await(conditions...)
}

func TestOutages(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		c := newClient(t, version)
		c.Configure(rig.FileSystemYAML("scratch", testfs), rig.FileSystemYAML("other", otherfs))
		c.Start()
		c.Await(rig.Ready)
		unchanged, intact := c.pin("scratch"), c.store("scratch")

		for _, tt := range []struct {
			kind   lab.FaultKind
			reason snapshot.Reason
		}{
			{lab.Blackhole, snapshot.ServerUnreachable},
			{lab.Refuse, snapshot.ConnectionRefused},
			{lab.DropRequests, snapshot.ServerUnreachable},
			{lab.DropReplies, snapshot.ServerUnreachable},
		} {
			c.step(string(tt.kind), func(_ *testing.T, c client) {
				heal := c.fault(lab.Fault{Kind: tt.kind, Server: firstAddr})
				sick := []rig.Condition{rig.Failing("scratch", tt.reason), rig.Says(firstAddr.String()), rig.NotReady, rig.Working("other")}
				c.Await(sick...)
				c.wantResponsive()
				c.store("other")()
				c.restartSick(sick...)
				heal()
				c.Await(rig.Ready)
			})
			intact()
		}
		c.step("a little loss under I/O is no outage", func(_ *testing.T, c client) {
			c.fault(lab.Fault{Kind: lab.Loss, Server: firstAddr, Percent: 1})
			finish := c.startWriter("scratch")
			c.Keeps(30*time.Second, rig.Ready)
			finish()
		})
		unchanged()
	})
}

func TestLostOSS(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		c := newClient(t, version)
		lost := lab.Fault{Kind: lab.Blackhole, Server: secondAddr}
		sick := []rig.Condition{rig.Failing("split", snapshot.TargetsUnavailable), rig.Says("OST0001")}

		c.step("before the mount", func(t *testing.T, c client) {
			heal := c.fault(lost)
			c.Configure(rig.FileSystemYAML("split", splitfs))
			c.Start()
			c.Await(sick...)
			if strings.Contains(c.guest.Log(), "stage=split ready=true") {
				t.Error("the file system was called ready before its OST had ever answered")
			}
			heal()
			c.Await(rig.Ready)
		})
		unchanged, intact := c.pin("split"), c.store("split")
		c.step("while its import is idle", func(t *testing.T, c client) {
			c.sh("echo clear | tee /sys/fs/lustre/ldlm/namespaces/*-osc-*/lru_size")
			c.guest.Await(t, "%s | grep 'OST0001.*IDLE'", paramScript("osc/*/ost_server_uuid"))
			c.Keeps(3*time.Second, rig.Ready)
			heal := c.fault(lost)
			c.Await(sick...)
			c.wantResponsive()
			c.restartSick(sick...)

			c.Configure(rig.FileSystemYAML("split", splitfs, "maxLostOSTPercent: 50"))
			c.Await(rig.Degraded("split", snapshot.OSTsLost), rig.Says("OST0001"))
			heal()
			c.Await(rig.FileSystem("split", "whole", func(fs *snapshot.FileSystem) bool { return fs.Ready && len(fs.Degraded) == 0 }))
		})
		unchanged()
		intact()
	})
}

func TestOutageLongEnoughForEviction(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		c := newClient(t, version)
		c.Configure(rig.FileSystemYAML("scratch", testfs))
		c.Start()
		c.Await(rig.Ready)
		unchanged, intact := c.pin("scratch"), c.store("scratch")
		// The server's log will not do, since it drops the second of two evictions that come close together.
		server := theSite(t).first
		isClient := fmt.Sprintf("lctl get_param 'mdt.testfs-MDT0000.exports.*.uuid' | grep -q '[.]%s@tcp[.]uuid=.'", c.guest.Addr())
		server.Sh(t, "%s", isClient)

		heal := c.fault(lab.Fault{Kind: lab.Blackhole, Server: firstAddr})
		blocked := c.sh("cat %s/never-seen & echo $!", c.dir("scratch"))
		c.Await(rig.Failing("scratch", snapshot.ServerUnreachable))
		c.Await(rig.Condition{Text: "task " + blocked + " reported as blocked", Holds: func(n *snapshot.Node) bool {
			return len(n.BlockedTasks) == 1 && n.BlockedTasks[0].Command == "cat"
		}})
		c.Keeps(2*time.Minute, rig.Failing("scratch", snapshot.ServerUnreachable))
		server.Await(t, "if %s; then exit 1; fi", isClient)
		c.wantResponsive()
		heal()
		c.Await(rig.Ready)
		c.Await(rig.FileSystem("scratch", "counted as evicted", func(fs *snapshot.FileSystem) bool { return fs.Counters.Evictions > 0 }))
		unchanged()
		intact()
	})
}

func TestCallsThatHang(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		c := newClient(t, version)
		scratch, other := rig.FileSystemYAML("scratch", testfs), rig.FileSystemYAML("other", otherfs)
		c.Configure(scratch)
		c.Start()
		c.Await(rig.Ready)
		dead := lab.Fault{Kind: lab.Blackhole, Server: firstAddr}

		c.step("an unmount with unwritten data holds up nothing else", func(_ *testing.T, c client) {
			c.sh("exec 3>%s/dirty; echo first >&3; sync %[1]s/dirty; echo second >&3", c.dir("scratch"))
			heal := c.fault(dead)
			c.Configure(other)
			c.Await(rig.Working("other"), rig.Ready)
			c.wantResponsive()
			c.Stop(syscall.SIGTERM)
			c.Start()
			c.Await(rig.Working("other"))
			heal()
			c.Await(rig.Gone("scratch"))
			c.Configure(scratch, other)
			c.Await(rig.Working("scratch"))
		})
		c.step("only unmount --force breaks a dead mount that is in use", func(t *testing.T, c client) {
			intact := c.store("scratch")
			pid, _ := c.hold("scratch")
			heal := c.fault(dead)
			c.Await(rig.Failing("scratch", snapshot.ServerUnreachable))
			unchanged := c.pin("scratch")
			rig.WantText(t, c.Run(1, "unmount", "scratch"), pid)
			unchanged()
			rig.WantText(t, c.Run(0, "unmount", "scratch", "--force", "--yes"), pid)
			c.wantResponsive()
			heal()
			c.Await(rig.Working("scratch"), rig.Working("other"))
			intact()
		})
	})
}

func TestEachBrokenLinkHasItsOwnReason(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		c := newClient(t, version)
		unrouted := lab.Address(9, 2)
		c.sh("ip route del default")
		c.fault(lab.Fault{Kind: lab.Refuse, Server: secondAddr, Port: 988})
		c.Configure(
			rig.FileSystemYAML("scratch", testfs),
			rig.FileSystemYAML("absent", source(absentAddr, "testfs")),
			rig.FileSystemYAML("refused", otherfs),
			rig.FileSystemYAML("unrouted", source(unrouted, "testfs")),
			rig.FileSystemYAML("misnamed", source(firstAddr, "nofs")),
			rig.FileSystemYAML("split", splitfs))
		c.Start()
		state := c.Await(
			rig.Working("scratch"),
			rig.Failing("absent", snapshot.ServerUnreachable),
			rig.Failing("refused", snapshot.ConnectionRefused),
			rig.Failing("unrouted", snapshot.NoRouteToServer, snapshot.LNetNotReady), rig.Says(unrouted.String()),
			rig.Failing("misnamed", snapshot.FileSystemNotFound),
			rig.Failing("split", snapshot.TargetsUnavailable))
		t.Log(rig.Describe(state))
		c.wantResponsive()
		t.Log(c.Run(1, "doctor"))
	})
}
