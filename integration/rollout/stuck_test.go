//go:build lustre

package rollout

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lustre-agent/lustre-agent/integration/lab"
)

func TestAgentIsReplacedPastAStuckCall(t *testing.T) {
	for _, tt := range []struct{ name, commandLine, group string }{
		{"in a scope", "", "0::/system.slice/lustre-agent-child-.*"},
		{"on cgroup v1", "systemd.unified_cgroup_hierarchy=0", ".*:freezer:/"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			l := lab.New(t)
			server := l.Server(t, lab.ServerOptions{}, "testfs")
			s := newSite(t, l, lab.GuestOptions{Lustre: "2.15", CommandLine: tt.commandLine})
			s.node.Sh(t, "modprobe ipip")
			s.Install(t, fmt.Sprintf("fileSystems: {scratch: {source: %q, mountRoot: /mnt/lustre/scratch}}\n", server.Source("testfs")))
			s.awaitShown(t, scratchLabel+"=ready")

			step(t, "the pod ends and the child stays", func(t *testing.T) { s.podEndsAndChildStays(t, server, tt.group) })
			step(t, "the full removal leaves nothing", s.removalLeavesNothing)
		})
	}
}

func (s *site) setMaintenance(t *testing.T, on bool) {
	t.Helper()
	s.Ctl(t, "patch", "lustrefilesystems.lustre-agent.io/scratch", "--type=merge", fmt.Sprintf(`--patch={"spec":{"maintenance":%t}}`, on))
}

// podEndsAndChildStays replaces the agent while the kernel holds one of its children, which must be in a control group
// that matches the pattern. A lookup that hangs can be killed. The flush before an unmount cannot, so that is the call
// to get stuck. The agent flushes only while the servers answer, so this one does, but sits on every write.
func (s *site) podEndsAndChildStays(t *testing.T, server *lab.Server, group string) {
	// The first write gets the client its grant, without which it would not cache the second.
	s.node.Sh(t, "echo first >%s/file; sync %[1]s/file", scratchRoot)
	// 0x214 is OBD_FAIL_OST_BRW_PAUSE_BULK, and fail_val is the pause in seconds.
	server.Sh(t, "lctl set_param fail_val=600 fail_loc=0x214")
	s.node.Sh(t, "echo second >>%s/file", scratchRoot)
	s.setMaintenance(t, true)
	stuck := s.node.Await(t, `for pid in $(ps -C lustre-agent-io -o pid=); do
	grep -qs sync_filesystem /proc/$pid/stack && grep -qx %s /proc/$pid/cgroup && echo $pid
done | grep .`, lab.Quote(group))
	s.RestartAgent(t, s.node.Name)
	if stack := s.node.Sh(t, "cat /proc/%s/stack /proc/%[1]s/cgroup", stuck); !strings.Contains(stack, "sync_filesystem") {
		t.Errorf("the child is no longer stuck, so nothing was proved:\n%s", stack)
	} else {
		t.Log(stack)
	}
	server.Sh(t, "lctl set_param fail_loc=0")
	s.setMaintenance(t, false)
	s.awaitShown(t, scratchLabel+"=ready")
	if got := s.node.Sh(t, "sync %s/file; cat %[1]s/file", scratchRoot); got != "first\nsecond" {
		t.Errorf("the file has %q; want both lines", got)
	}
}
