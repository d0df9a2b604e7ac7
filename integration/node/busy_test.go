//go:build lustre

package node

import (
	"strings"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/integration/rig"
)

// The control groups that a kubelet makes for two Burstable pods on a node with one CPU.
const (
	agentPodSlice = "kubepods-burstable-pod00000000_0000_4000_8000_000000000001.slice"
	jobPodSlice   = "kubepods-burstable-pod00000000_0000_4000_8000_000000000002.slice"
	burstableDir  = "/sys/fs/cgroup/kubepods.slice/kubepods-burstable.slice/"
)

// startAsPod starts the agent with the weight that a kubelet gives to the chart's request of 10m.
func (c client) startAsPod() {
	c.t.Helper()
	c.sh("systemctl set-property --runtime %s CPUWeight=1", agentPodSlice)
	c.sh("systemd-run --quiet --unit=agent --slice=%s -p StandardOutput=append:/lab/%s-agent.log %s run --config %s",
		agentPodSlice, c.guest.Name, rig.GuestProgram, c.guest.ConfigPath())
}

// saturateFromPod starts 16 spinners in a pod that has requested the rest of the CPU.
func (c client) saturateFromPod() (stop func()) {
	c.t.Helper()
	c.sh("systemctl set-property --runtime %s CPUWeight=38", jobPodSlice)
	c.sh("systemd-run --quiet --unit=job --slice=%s sh -c 'for i in `seq 16`; do while :; do :; done & done; wait'", jobPodSlice)
	return func() { c.sh("systemctl stop job") }
}

func TestBusyNode(t *testing.T) {
	t.Parallel()
	c := newClient(t, versions(t)[0])
	c.Configure(rig.FileSystemYAML("scratch", testfs))
	c.startAsPod()
	c.Await(rig.Ready)

	c.step("a job that takes the whole CPU raises no alarm", func(t *testing.T, c client) {
		c.want("10", "cat %s/cpu.weight", burstableDir+agentPodSlice)
		logged := len(c.guest.Log())
		const usage = "cd %s; grep usage_usec */cpu.stat"
		t.Log(c.sh(usage, burstableDir))
		stop := c.saturateFromPod()
		// Asking all the time would be most of the agent's work. Its log shows any alarm between two questions.
		for range 7 {
			time.Sleep(10 * time.Second)
			c.Keeps(0, rig.Ready)
		}
		c.Run(0, "status")
		c.want("17", "wc -l <%s/job.service/cgroup.procs", burstableDir+jobPodSlice)
		c.want("38", "cat %s/cpu.weight", burstableDir+jobPodSlice)
		t.Log(c.sh(usage, burstableDir))
		stop()
		c.Keeps(5*time.Second, rig.Ready)
		if log := c.guest.Log()[logged:]; strings.Contains(log, "ready=false") {
			t.Errorf("the node was not ready for a moment:\n%s", log)
		}
	})
	c.step("the agent takes its share again after systemd has reset it", func(t *testing.T, c client) {
		c.sh("systemctl set-property --runtime %s CPUWeight=2", agentPodSlice)
		c.guest.Await(t, "grep -qx 10 %s/cpu.weight", burstableDir+agentPodSlice)
	})
	c.step("status does not call the node ready on a stopped agent's word", func(t *testing.T, c client) {
		c.sh("systemctl kill --kill-whom=main --signal=STOP agent; date -s '-1 day'; sleep 25")
		rig.WantText(t, c.Run(1, "status"), "not ready: the agent's last report, shown above, is ")
		rig.WantText(t, c.Run(1, "status", "-o", "json"), `"staleSeconds": `)
		c.sh("date -s '+1 day'; systemctl kill --kill-whom=main --signal=CONT agent")
		c.guest.Await(t, "%s status", rig.GuestProgram)
	})
}
