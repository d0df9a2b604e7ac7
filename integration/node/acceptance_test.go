//go:build lustre

package node

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/cluster"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/rig"
)

const (
	readyLabel   = "lustre-agent.io/ready"
	scratchLabel = "fs.lustre-agent.io/scratch"
	startupTaint = "lustre-agent.io/not-ready"
)

type controlPlane struct{ *cluster.Cluster }

func startControlPlane(t testing.TB) controlPlane {
	s := theSite(t)
	return controlPlane{cluster.Start(t, cluster.Options{Network: &cluster.Network{Address: lab.HostAddr(0), Command: s.Command, Dial: s.DialContext}})}
}

// register makes the client's Node as a template would: with the start-up taint, and with a label that is not yet true.
func (p controlPlane) register(c client) {
	lab.Check(c.t, p.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {%s: "true"}},
spec: {taints: [{key: %s, effect: NoSchedule}]}}`, c.guest.Name, readyLabel, startupTaint)))
	c.write("/etc/kubeconfig", string(cluster.KubeconfigFor(p.Config)))
}

func (c client) startInCluster(flags ...string) {
	c.t.Helper()
	lab.Check(c.t, c.guest.Start(lab.Context(c.t), append(flags, "--kubeconfig=/etc/kubeconfig", "--node-name="+c.guest.Name)...))
}

func (p controlPlane) node(c client) (node corev1.Node, err error) {
	body, err := p.Get("/api/v1/nodes/" + c.guest.Name)
	if err == nil {
		err = json.Unmarshal(body, &node)
	}
	return node, err
}

// shows sums a Node up as "ready=true scratch=ready tainted=false True/True/True".
func shows(node corev1.Node) string {
	tainted := false
	for _, taint := range node.Spec.Taints {
		tainted = tainted || taint.Key == startupTaint
	}
	status := map[corev1.NodeConditionType]corev1.ConditionStatus{}
	for _, condition := range node.Status.Conditions {
		status[condition.Type] = condition.Status
	}
	return fmt.Sprintf("ready=%s scratch=%s tainted=%t %s/%s/%s", node.Labels[readyLabel], node.Labels[scratchLabel], tainted,
		status["LustreModulesReady"], status["LNetReady"], status["LustreMountsReady"])
}

const showsReady = "ready=true scratch=ready tainted=false True/True/True"

func (p controlPlane) await(c client, want string) (node corev1.Node) {
	c.t.Helper()
	lab.Eventually(c.t, func(context.Context) (err error) {
		if node, err = p.node(c); err == nil && shows(node) != want {
			err = fmt.Errorf("the Node shows %q; want %q", shows(node), want)
		}
		return err
	})
	return node
}

func (p controlPlane) show(t *testing.T, args ...string) {
	t.Helper()
	out, err := p.Kubectl(args...)
	lab.Check(t, err)
	t.Logf("$ kubectl %s\n%s", strings.Join(args, " "), out)
}

// TestFromColdToSchedulable is the agent's main job, on one client of each version at once.
func TestFromColdToSchedulable(t *testing.T) {
	plane := startControlPlane(t)
	resource := rig.FileSystemYAML("scratch", testfs, "mountOptions: [flock, noatime]")
	var clients []client
	found := map[string]string{}
	for _, version := range versions(t) {
		c := newClient(t, version)
		c.want("", "for tool in lctl lnetctl mount.lustre lfs; do command -v $tool || true; done; grep -E '^(lnet|libcfs) ' /proc/modules || true")
		found[c.guest.Name] = c.inventory()
		plane.register(c)
		clients = append(clients, c)
	}
	each := func(name string, test func(t *testing.T, c client)) {
		for _, c := range clients {
			c.step(name+"/"+c.guest.Lustre, test)
		}
	}

	lab.Check(t, plane.Apply(resource))
	each("a cold guest becomes ready", func(t *testing.T, c client) {
		start := time.Now()
		c.startInCluster()
		node := plane.await(c, showsReady)
		t.Logf("the Node was ready %v after the agent's start\n%s", time.Since(start).Round(100*time.Millisecond), c.guest.Log())
		if got := node.Labels["lustre-agent.io/client-version"]; got != c.guest.Lustre {
			t.Errorf("the client's version is labelled %q; want %q", got, c.guest.Lustre)
		}
		t.Logf("$ lustre-agent status\n%s", c.Run(0, "status"))
		rig.WantText(t, c.mountLine("scratch"), " lustre ", "noatime", ",flock")
	})
	plane.show(t, "get", "nodes", "-L", readyLabel+","+scratchLabel+",lustre-agent.io/client-version")

	each("what it writes is read on the others", func(_ *testing.T, c client) {
		file := c.dir("scratch") + "/greeting"
		sum := c.sh("head -c 4M /dev/urandom | tee %s | cksum", file)
		for _, reader := range clients {
			if got := reader.guest.Sh(c.t, "cksum <%s", file); got != sum {
				c.t.Errorf("%s reads %s; want %s", reader.guest.Name, got, sum)
			}
		}
	})
	measure := func(t *testing.T, c client) {
		size, err := c.guest.Footprint(lab.Context(t))
		lab.Check(t, err)
		t.Logf("%+v", size)
		if size.Processes == 0 || size.Processes > 4 {
			t.Errorf("the agent has %d processes", size.Processes)
		}
	}
	each("it has few processes after bring-up", measure)
	clients[0].Keeps(time.Minute, rig.Ready)
	each("and when it has been idle for a minute", measure)
	each("kill -9 harms neither a write nor the labels", func(t *testing.T, c client) {
		unchanged := c.pin("scratch")
		finish := c.startWriter("scratch")
		before := plane.await(c, showsReady)
		c.Stop(syscall.SIGKILL)
		c.startInCluster()
		c.Await(rig.Ready)
		c.Keeps(5*time.Second, rig.Ready)
		finish()
		unchanged()
		// A flap, however short, would have moved a transition time.
		for i, condition := range plane.await(c, showsReady).Status.Conditions {
			if was := before.Status.Conditions[i]; !condition.LastTransitionTime.Equal(&was.LastTransitionTime) {
				t.Errorf("the restart changed %+v to %+v", was, condition)
			}
		}
	})
	lab.Check(t, plane.Apply(resource))
	each("a second apply changes nothing", func(t *testing.T, c client) {
		unchanged := c.pin("scratch")
		c.Stop(syscall.SIGTERM)
		c.Configure(resource)
		t.Logf("$ lustre-agent apply\n%s", c.Apply(0))
		wantNoSteps(t, c.Agent)
		c.startInCluster()
		c.Await(rig.Ready)
		unchanged()
	})

	holder := clients[0]
	pid, release := holder.hold("scratch")
	plane.show(t, "delete", "lustrefilesystem", "scratch")
	holder.step("a held mount stays and its holder is named", func(t *testing.T, c client) {
		c.Await(heldBy("scratch", pid), rig.Says("sleep"))
		c.Keeps(3*time.Second, rig.FileSystem("scratch", "mounted", func(fs *snapshot.FileSystem) bool { return fs.Mounted }))
		out, err := c.guest.Command(lab.Context(t), "status")
		lab.Check(t, err)
		t.Logf("$ lustre-agent status\n%s", out.Stdout)
		c.sh("cat %s/greeting >/dev/null", c.dir("scratch"))
	})
	release()
	each("deleting the resource unmounts", func(t *testing.T, c client) {
		plane.await(c, "ready=true scratch= tainted=false True/True/True")
		if line := c.mountLine("scratch"); line != "" {
			t.Errorf("still mounted: %s", line)
		}
	})
	each("teardown leaves the guest as it was found", func(t *testing.T, c client) {
		c.Stop(syscall.SIGTERM)
		t.Logf("$ lustre-agent teardown\n%s", c.Run(0, "teardown"))
		c.wantInventory(found[c.guest.Name])
	})
}

func heldBy(name, pid string) rig.Condition {
	return rig.FileSystem(name, "held by "+pid, func(fs *snapshot.FileSystem) bool {
		return len(fs.Holders) == 1 && fmt.Sprint(fs.Holders[0].PID) == pid
	})
}

// startWriter keeps one file open and writes to it. finish stops it, and checks that no write failed or was lost.
func (c client) startWriter(name string) (finish func()) {
	c.t.Helper()
	file := c.dir(name) + "/long"
	c.sh(`rm -f /tmp/stop /tmp/written; head -c 256K /dev/urandom >/tmp/block
(while [ ! -e /tmp/stop ]; do cat /tmp/block; sleep 0.5; done | tee /tmp/copy | dd of=%s bs=256K oflag=dsync status=none && echo ok || echo failed) >/tmp/written 2>&1 &
until [ -s %[1]s ]; do sleep 0.2; done`, file)
	return func() {
		c.t.Helper()
		c.want("ok", "touch /tmp/stop; until grep -qxE 'ok|failed' /tmp/written; do sleep 0.2; done; cat /tmp/written")
		c.sh("dd if=%s bs=1M iflag=direct status=none | cmp - /tmp/copy", file)
	}
}

func TestAPIServerOutage(t *testing.T) {
	t.Parallel()
	plane := startControlPlane(t)
	c := newClient(t, versions(t)[0])
	plane.register(c)
	lab.Check(t, plane.Apply(rig.FileSystemYAML("scratch", testfs)))

	c.step("down at the first start", func(t *testing.T, c client) {
		plane.StopAPIServer()
		c.startInCluster()
		c.guest.Await(t, "busybox wget -qO- http://127.0.0.1:9988/healthz")
		c.wantResponsive()
		heal := c.fault(lab.Fault{Kind: lab.Blackhole, Server: firstAddr})
		lab.Check(t, plane.StartAPIServer())
		plane.await(c, "ready=false scratch=not-ready tainted=true True/True/False")
		heal()
		plane.await(c, showsReady)
	})
	c.step("down for minutes, with a restart and a Lustre outage meanwhile", func(t *testing.T, c client) {
		unchanged, intact := c.pin("scratch"), c.store("scratch")
		plane.StopAPIServer()
		c.Keeps(time.Minute, rig.Working("scratch"))
		c.Stop(syscall.SIGTERM)
		c.startInCluster()
		c.Await(rig.Working("scratch"))
		c.Keeps(time.Minute, rig.Working("scratch"))
		heal := c.fault(lab.Fault{Kind: lab.Blackhole, Server: firstAddr})
		c.Await(rig.Failing("scratch", snapshot.ServerUnreachable))
		c.wantResponsive()
		lab.Check(t, plane.StartAPIServer())
		plane.await(c, "ready=false scratch=not-ready tainted=false True/True/False")
		heal()
		plane.await(c, showsReady)
		unchanged()
		intact()
	})
}
