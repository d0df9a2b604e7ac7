//go:build lustre

package node

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/measure"
	"github.com/lustre-agent/lustre-agent/integration/rig"
)

// BenchmarkIO times the same work on one mount with the agent running and stopped.
// Each round has the agent off twice, and the ratio of those two is the noise.
func BenchmarkIO(b *testing.B) {
	l := lab.New(b)
	source := l.Server(b, lab.ServerOptions{}, "testfs").Source("testfs")
	r := newRacer(b, l, "2.15")
	agent := rig.Drive(b, r.GuestNode)
	agent.Configure(rig.FileSystemYAML("fs", source))
	agent.Apply(0)

	type work struct {
		script            string
		before, on, after measure.Series
	}
	works := map[string]*work{
		"stream": {script: "dd if=/dev/zero of=big bs=1M count=64 conv=fsync status=none; dd if=big of=/dev/null bs=4M iflag=direct status=none; rm big"},
		"files":  {script: "mkdir d; touch $(seq -f d/%g 200); rm -r d"},
	}
	timeAll := func(into func(*work) *measure.Series) {
		// A new agent is still busy with its start when it is ready. The pause is the same with the agent off.
		time.Sleep(5 * time.Second)
		for _, w := range works {
			into(w).Time(func() { r.Sh(b, "cd %s; %s", rig.MountRoot("fs"), w.script) })
		}
	}
	timeAll(func(*work) *measure.Series { return new(measure.Series) })
	for range *rounds {
		timeAll(func(w *work) *measure.Series { return &w.before })
		agent.Start()
		agent.Await(rig.Ready)
		timeAll(func(w *work) *measure.Series { return &w.on })
		agent.Stop(syscall.SIGTERM)
		timeAll(func(w *work) *measure.Series { return &w.after })
	}
	for name, w := range works {
		w.before.Report(b, name+"-ms")
		w.on.Over(w.before).Report(b, name+"-on/off")
		w.after.Over(w.before).Report(b, name+"-off/off")
	}
}

// idleCost is what an idle agent and its children take: memory in MiB, and CPU in percent of a core.
type idleCost struct{ pss, anonymous, cpu, childrenCPU measure.Series }

// BenchmarkIdle weighs the agent and its children, with a cluster and one real mount, and then with one of NFS beside it.
// Emulation spoils the CPU time, so that is given beside the simulated node's in the same guest, which
// BenchmarkConnectionCost runs without emulation.
func BenchmarkIdle(b *testing.B) {
	plane := startControlPlane(b)
	lab.Check(b, plane.Apply(rig.FileSystemYAML("scratch", testfs)))
	c := newClient(b, slices.Min(versions(b)))
	plane.register(c)
	onLustre := weighIdle(b, c)
	// That agent has left a link guard, which is no part of the next one's cost.
	c.guest.Sh(b, "rm -f /run/lustre-agent/link-guard.pid")
	simulated := weighIdle(b, c, "--simulate", "--listen=:9988")
	server := theSite(b).NFSServer(b, lab.GuestOptions{}, "/home")
	lab.Check(b, plane.Apply(rig.NFSYAML("home", server.Source("/home"))))
	withNFS := weighIdle(b, c)

	onLustre.pss.Report(b, "PSS-MiB")
	onLustre.anonymous.Report(b, "anonymous-MiB")
	withNFS.pss.Report(b, "PSS-MiB-with-NFS")
	withNFS.anonymous.Report(b, "anonymous-MiB-with-NFS")
	onLustre.cpu.Report(b, "emulated-%core")
	onLustre.cpu.Over(simulated.cpu).Report(b, "real/simulated-CPU")
	onLustre.childrenCPU.Over(simulated.cpu).Report(b, "children/simulated-CPU")
}

func weighIdle(b *testing.B, c client, flags ...string) (cost idleCost) {
	const settle, window = 50 * time.Second, 20 * time.Second
	c.startInCluster(flags...)
	defer c.Stop(syscall.SIGTERM)
	c.Await(rig.Ready)
	time.Sleep(settle)
	last, err := c.guest.Footprint(lab.Context(b))
	lab.Check(b, err)
	for range 5 {
		start := time.Now()
		time.Sleep(window)
		now, err := c.guest.Footprint(lab.Context(b))
		lab.Check(b, err)
		percent := func(ran time.Duration) float64 { return 100 * float64(ran) / float64(time.Since(start)) }
		all, agent := now.CPU-last.CPU, now.AgentCPU-last.AgentCPU
		cost.pss = append(cost.pss, float64(now.PSSKiB)/1024)
		cost.anonymous = append(cost.anonymous, float64(now.AnonymousKiB)/1024)
		cost.cpu = append(cost.cpu, percent(all))
		cost.childrenCPU = append(cost.childrenCPU, percent(all-agent))
		last = now
	}
	fmt.Printf("%v: %+v\n", flags, last)
	return cost
}
