//go:build lustre

package rollout

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lustre-agent/lustre-agent/integration/lab"
)

// A lookup that hangs can be killed. An unmount with unwritten data cannot, so that is the call to get stuck.
func TestAgentIsReplacedPastAStuckCall(t *testing.T) {
	l := lab.New(t)
	server := l.Server(t, lab.ServerOptions{}, "testfs")
	s := newSite(t, l, lab.GuestOptions{Lustre: "2.15"})
	s.node.Sh(t, "modprobe ipip")
	maintenance := func(t *testing.T, on bool) {
		s.Ctl(t, "patch", "lustrefilesystems.lustre-agent.io/scratch", "--type=merge", fmt.Sprintf(`--patch={"spec":{"maintenance":%t}}`, on))
	}
	s.Install(t, fmt.Sprintf("fileSystems: {scratch: {source: %q, mountRoot: /mnt/lustre/scratch}}\n", server.Source("testfs")))
	s.awaitShown(t, scratchLabel+"=ready")

	step(t, "the pod ends and the child stays", func(t *testing.T) {
		s.node.Sh(t, "exec 3>/mnt/lustre/scratch/file; echo first >&3; sync /mnt/lustre/scratch/file; echo second >&3")
		heal := l.Fault(t, lab.Fault{Kind: lab.Blackhole, Server: server.Addr(), Client: s.node.Addr()})
		maintenance(t, true)
		const unmounting = `for pid in $(ps -C lustre-agent-io -o pid=); do grep -qs cleanup_mnt /proc/$pid/stack && grep -q lustre-agent-child /proc/$pid/cgroup && echo $pid; done | grep .`
		s.node.Await(t, unmounting)
		stuck := s.node.Sh(t, unmounting)
		s.RestartAgent(t, s.node.Name)
		if stack := s.node.Sh(t, "cat /proc/%s/stack /proc/%[1]s/cgroup", stuck); !strings.Contains(stack, "cleanup_mnt") {
			t.Errorf("the child is no longer stuck, so nothing was proved:\n%s", stack)
		} else {
			t.Log(stack)
		}
		heal()
		maintenance(t, false)
		s.awaitShown(t, scratchLabel+"=ready")
	})
	step(t, "the full removal leaves nothing", s.removalLeavesNothing)
}
