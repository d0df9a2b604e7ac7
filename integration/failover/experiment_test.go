//go:build lustre

package failover

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lustre-agent/lustre-agent/integration/cluster"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/measure"
	"github.com/lustre-agent/lustre-agent/integration/rig"
)

// subject is a client under measurement. Its signal is its Node's label, or without the agent its imports.
type subject struct {
	name     string
	guest    *rig.GuestNode
	hasAgent bool
	signal   *rig.Signal
	writer   *rig.Writer // nil if it is idle
}

// experiment is a pair, a witness, and for each client version and load a subject with the agent and one without.
type experiment struct {
	site
	witness  *rig.Writer
	subjects []subject
	// stopped are the subjects whose agents are stopped during a row.
	stopped []subject

	rowName string
	times   *measure.Timings
}

func newExperiment(b *testing.B, options lab.PairOptions, loads ...string) experiment {
	x := experiment{site: newSite(b, options)}
	plane := cluster.Start(b, cluster.Options{
		Network: &cluster.Network{Address: lab.HostAddr(0), Command: x.lab.Command, Dial: x.lab.DialContext},
	})
	lab.Check(b, plane.Apply(x.resource(ha, "")))
	trees, err := lab.LustreTrees()
	lab.Check(b, err)
	witness := x.bootStockClient(trees[0].Version)
	for _, tree := range trees {
		for _, load := range loads {
			for _, s := range []subject{x.agentSubject(plane, tree.Version), x.stockSubject(tree.Version)} {
				s.name = fmt.Sprintf("%s %s %s", tree.Version, load, s.name)
				if load == "busy" {
					file := rig.PlaceFile(b, witness.guest.Guest, rig.MountRoot(ha)+"/"+s.guest.Name, "OST0000")
					s.writer = rig.StartWriter(b, x.lab, s.guest.Guest, time.Second, file)
				}
				x.subjects = append(x.subjects, s)
			}
		}
	}
	x.witness = rig.StartWitness(b, x.lab, witness.guest.Guest, rig.MountRoot(ha)+"/witness", x.pair.Targets()[1:]...)
	return x
}

func (x experiment) bootStockClient(version string) client {
	c := x.bootClient(lab.GuestOptions{Lustre: version})
	lab.Check(x.t, c.guest.InstallLustreTools(lab.Context(x.t)))
	c.sh("modprobe lustre; mkdir -p %[1]s; mount -t lustre %[2]s %[1]s", rig.MountRoot(ha), x.pair.Source())
	return c
}

func (x experiment) stockSubject(version string) subject {
	guest := x.bootStockClient(version).guest
	connected := rig.FirstImportsConnected(x.t, guest.Guest, lab.PairFileSystem)
	return subject{name: "stock", guest: guest, signal: rig.Watch(x.t, connected)}
}

func (x experiment) agentSubject(plane *cluster.Cluster, version string) subject {
	c := x.bootClient(lab.GuestOptions{Lustre: version})
	lab.Check(x.t, plane.Apply("{apiVersion: v1, kind: Node, metadata: {name: "+c.guest.Name+"}}"))
	lab.Check(x.t, c.guest.WriteFile(lab.Context(x.t), "/etc/kubeconfig", cluster.KubeconfigFor(plane.Config)))
	startInCluster(c)
	labelled := func(context.Context) bool {
		var node corev1.Node
		body, err := plane.Get("/api/v1/nodes/" + c.guest.Name)
		return err == nil && json.Unmarshal(body, &node) == nil && node.Labels["fs.lustre-agent.io/"+ha] == "ready"
	}
	return subject{name: "agent", guest: c.guest, hasAgent: true, signal: rig.Watch(x.t, labelled)}
}

func startInCluster(c client) {
	lab.Check(c.t, c.guest.Start(lab.Context(c.t), "--kubeconfig=/etc/kubeconfig", "--node-name="+c.guest.Name))
	c.Await(rig.Working(ha))
}

// in hands the experiment to a row.
func (x experiment) in(b *testing.B, rowName string) experiment {
	x.t = b
	x.rowName = rowName
	x.times = new(measure.Timings)
	return x
}

// withoutAgents is for rows in which no agent runs. Their mounts stay, so the servers have the same clients.
func (x experiment) withoutAgents() experiment {
	all := x.subjects
	x.subjects = nil
	for _, s := range all {
		if s.hasAgent {
			s.name += " (stopped)"
			x.stopped = append(x.stopped, s)
		} else {
			x.subjects = append(x.subjects, s)
		}
	}
	return x
}

func (x experiment) add(what, who string, took time.Duration) {
	x.times.Add(fmt.Sprintf("%s, %s, %s", x.rowName, what, who), took)
}

// await waits until something is true of every subject at once.
func (x experiment) await(text string, holds func(subject) bool) {
	x.t.Helper()
	lab.Eventually(x.t, func(context.Context) error {
		for _, s := range x.subjects {
			if !holds(s) {
				log := s.guest.Log()
				return fmt.Errorf("%s has not %s\n%s", s.name, text, log[max(0, len(log)-2000):])
			}
		}
		return nil
	})
}

func (x experiment) awaitWorking() {
	x.t.Helper()
	x.awaitRecovery()
	x.witness.Await(x.t)
	x.await("recovered", func(s subject) bool { return s.signal.Good() })
}

// settle returns when all is well, and the idle clients' imports have had time to go idle.
func (x experiment) settle() {
	x.t.Helper()
	x.awaitWorking()
	time.Sleep(idleAfter)
	x.awaitWorking()
}
