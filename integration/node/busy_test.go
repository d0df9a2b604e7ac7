//go:build lustre

package node

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/lustre-agent/lustre-agent/integration/cluster"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/rig"
)

// The control groups that a kubelet makes for two Burstable pods on a node with one CPU.
const (
	agentPodSlice = "kubepods-burstable-pod00000000_0000_4000_8000_000000000001.slice"
	jobPodSlice   = "kubepods-burstable-pod00000000_0000_4000_8000_000000000002.slice"
	burstableDir  = "/sys/fs/cgroup/kubepods.slice/kubepods-burstable.slice/"
)

// chartCPUWeight is the cpu.weight that the kubelet gives a pod with the chart's default request.
func chartCPUWeight(t testing.TB) int64 {
	root, err := cluster.RepositoryRoot()
	lab.Check(t, err)
	text, err := os.ReadFile(filepath.Join(root, "daemonset/values.yaml"))
	lab.Check(t, err)
	var values struct {
		Agent struct{ Resources corev1.ResourceRequirements }
	}
	lab.Check(t, yaml.Unmarshal(text, &values))
	request := values.Agent.Resources.Requests.Cpu().MilliValue()
	if request == 0 {
		t.Fatal("the chart requests no CPU for the agent")
	}
	// A request becomes cgroup v1 shares, from 2 to 262144. Those are mapped onto weights, from 1 to 10000.
	shares := max(2, request*1024/1000)
	return 1 + (shares-2)*9999/262142
}

// startAsPod starts the agent with the weight that a kubelet gives to the chart's request.
func (c client) startAsPod(flags ...string) {
	c.t.Helper()
	c.sh("systemctl set-property --runtime %s CPUWeight=%d", agentPodSlice, chartCPUWeight(c.t))
	c.sh("systemd-run --quiet --unit=agent --slice=%s -p StandardOutput=append:/lab/%s-agent.log %s run %s",
		agentPodSlice, c.guest.Name, rig.GuestProgram, strings.Join(flags, " "))
}

// saturateFromPod starts 16 spinners in a pod that has requested the rest of the CPU.
func (c client) saturateFromPod() (stop func()) {
	c.t.Helper()
	c.sh("systemctl set-property --runtime %s CPUWeight=38", jobPodSlice)
	c.sh("systemd-run --quiet --unit=job --slice=%s -p CPUWeight=100 sh -c %s", jobPodSlice,
		lab.Quote("for i in `seq 16`; do while :; do :; done & done; wait"))
	return func() { c.sh("systemctl stop job") }
}

func TestBusyNode(t *testing.T) {
	t.Parallel()
	c := newClient(t, versions(t)[0])
	c.Configure(rig.FileSystemYAML("scratch", testfs))
	c.startAsPod("--config", c.guest.ConfigPath())
	c.Await(rig.Ready)

	c.step("a job that takes the whole CPU raises no alarm", func(t *testing.T, c client) {
		c.want("10", "cat %s/cpu.weight", burstableDir+agentPodSlice)
		logged := len(c.guest.Log())
		stop := c.saturateFromPod()
		// Asking all the time would be most of the agent's work. Its log shows any alarm between two questions.
		for range 7 {
			time.Sleep(10 * time.Second)
			c.Keeps(0, rig.Ready)
		}
		c.Run(0, "status")
		c.want("17", "wc -l <%s/job.service/cgroup.procs", burstableDir+jobPodSlice)
		c.want("38", "cat %s/cpu.weight", burstableDir+jobPodSlice)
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
