//go:build lustre

package node

import (
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/rig"
)

// blockedTask returns a process's entry among the blocked tasks, or nil.
func blockedTask(n *snapshot.Node, pid string) *snapshot.Task {
	at := slices.IndexFunc(n.BlockedTasks, func(task snapshot.Task) bool { return strconv.Itoa(task.PID) == pid })
	if at < 0 {
		return nil
	}
	return &n.BlockedTasks[at]
}

func blocked(pids ...string) rig.Condition {
	return rig.Condition{Text: "blocked: " + strings.Join(pids, ", "), Holds: func(n *snapshot.Node) bool {
		return !slices.ContainsFunc(pids, func(pid string) bool { return blockedTask(n, pid) == nil })
	}}
}

func TestBlockedTasksAndTheirAges(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		c := newClient(t, version)
		c.Configure(rig.FileSystemYAML("scratch", testfs))
		c.Start()
		c.Await(rig.Ready)
		c.sh("ls -l %s", c.dir("scratch"))

		heal := c.fault(lab.Fault{Kind: lab.Blackhole, Server: firstAddr})
		begun := c.Await().Time
		// The second waits for the first one's lookup of the name, and so never gets as far as Lustre.
		first := c.sh("cat %s/never-seen & echo $!", c.dir("scratch"))
		c.guest.Await(t, "grep -q ptlrpc /proc/%s/stack", first)
		second := c.sh("cat %s/never-seen & echo $!", c.dir("scratch"))
		state := c.Await(blocked(first, second))
		for _, task := range state.BlockedTasks {
			t.Logf("%+v: shown %v after the fault, with an age of %v", task, state.Time.Sub(begun), state.Time.Sub(task.Since))
			if task.Since.Before(begun.Add(-time.Second)) {
				t.Errorf("%+v is older than the fault at %v", task, begun)
			}
		}
		if blockedTask(state, first).Queued || !blockedTask(state, second).Queued {
			t.Errorf("blocked: %+v; want only %s to be queued", state.BlockedTasks, second)
		}

		// A new agent has seen nothing, so only the kernel can tell it the age of a thread that has slept since.
		c.Stop(syscall.SIGTERM)
		c.Start()
		restarted := c.Await().Time
		state = c.Await(blocked(first, second))
		since := blockedTask(state, second).Since
		t.Logf("after a restart, the wait is said to have begun %v after the fault", since.Sub(begun))
		if !since.Before(restarted) || since.Before(begun.Add(-time.Second)) {
			t.Errorf("the wait is said to have begun at %v; want between the fault at %v and the restart at %v", since, begun, restarted)
		}

		heal()
		c.Await(rig.Ready, rig.Condition{Text: "no task blocked", Holds: func(n *snapshot.Node) bool { return len(n.BlockedTasks) == 0 }})
	})
}
