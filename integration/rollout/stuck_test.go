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
// that matches the pattern. A lookup that hangs can be killed. An unmount with unwritten data cannot, so that is the call to get stuck.
func (s *site) podEndsAndChildStays(t *testing.T, server *lab.Server, group string) {
	s.node.Sh(t, "exec 3>/mnt/lustre/scratch/file; echo first >&3; sync /mnt/lustre/scratch/file; echo second >&3")
	heal := s.Lab.Fault(t, lab.Fault{Kind: lab.Blackhole, Server: server.Addr(), Client: s.node.Addr()})
	s.setMaintenance(t, true)
	stuck := s.node.Await(t, `for pid in $(ps -C lustre-agent-io -o pid=); do
	grep -qs cleanup_mnt /proc/$pid/stack && grep -qx %s /proc/$pid/cgroup && echo $pid
done | grep .`, lab.Quote(group))
	s.RestartAgent(t, s.node.Name)
	if stack := s.node.Sh(t, "cat /proc/%s/stack /proc/%[1]s/cgroup", stuck); !strings.Contains(stack, "cleanup_mnt") {
		t.Errorf("the child is no longer stuck, so nothing was proved:\n%s", stack)
	} else {
		t.Log(stack)
	}
	heal()
	s.setMaintenance(t, false)
	s.awaitShown(t, scratchLabel+"=ready")
}
