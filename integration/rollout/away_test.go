//go:build lustre

package rollout

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/lustre-agent/lustre-agent/integration/kubenode"
)

// twinComesAndGoes runs a pod whose eth0 Lustre 2.15 takes for the host's. The writer must go on after each event.
func (s *site) twinComesAndGoes(t *testing.T, writer string) {
	t.Helper()
	s.Ctl(t, "run", "twin", "--image", kubenode.WorkloadImage)
	s.AwaitPod(t, "default", "twin", corev1.PodRunning)
	index := s.Ctl(t, "exec", "twin", "--", "cat", "/sys/class/net/eth0/ifindex")
	if hosts := s.node.Sh(t, "cat /sys/class/net/eth0/ifindex"); index != hosts {
		t.Fatalf("eth0 is link %s in the pod and %s on the host, so nothing is proved", index, hosts)
	}
	s.awaitProgress(t, writer)
	s.DeletePod(t, "default", "twin")
	s.awaitProgress(t, writer)
}

// writesGoOnWithNoAgent takes the agent away for as long as it likes, which is the worst that an upgrade can do.
func (s *site) writesGoOnWithNoAgent(t *testing.T, writer string) {
	const countGuards = "[ $(ps -C lustre-links -o stat= | grep -vc Z) = %d ]"
	s.RestartAgent(t, s.node.Name)
	s.Uninstall(t)
	s.awaitProgress(t, writer)
	s.twinComesAndGoes(t, writer)
	// Two agents have stopped.
	s.node.Await(t, countGuards, 1)
	t.Log(s.node.Sh(t, "ps -C lustre-links -o pid,rss,time,etimes,cgroup"))

	s.Install(t, "")
	s.node.Await(t, countGuards, 0)
	s.awaitProgress(t, writer)
}
