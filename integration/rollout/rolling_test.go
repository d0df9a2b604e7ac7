//go:build lustre

package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/integration/kubenode"
	"github.com/lustre-agent/lustre-agent/integration/lab"
)

// shortJobs keeps two pods running. Each syncs a file for a while and reads it back, and any I/O error fails it.
const shortJobs = `
apiVersion: batch/v1
kind: Job
metadata: {name: work}
spec:
  parallelism: 2
  completions: 1000
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      volumes: [{name: data, persistentVolumeClaim: {claimName: scratch-rwx}}]
      containers:
        - name: work
          image: ` + kubenode.WorkloadImage + `
          volumeMounts: [{name: data, mountPath: /data}]
          command:
            - /bin/sh
            - -ec
            - |
              file=/data/$(hostname)
              for line in $(seq 8); do echo $line >>$file; sync $file; sleep 3; done
              seq 8 | cmp - $file
`

// outages follows which nodes take no pods.
type outages struct {
	mu        sync.Mutex
	now, ever map[string]bool
	most      int
}

func watchOutages(t *testing.T, c *kubenode.Cluster) *outages {
	o := &outages{now: map[string]bool{}, ever: map[string]bool{}}
	nodes := c.Client.CoreV1().Nodes()
	before, err := nodes.List(t.Context(), metav1.ListOptions{})
	lab.Check(t, err)
	changes, err := nodes.Watch(context.Background(), metav1.ListOptions{ResourceVersion: before.ResourceVersion, TimeoutSeconds: new(int64(3600))})
	lab.Check(t, err)
	var watching sync.WaitGroup
	watching.Go(func() {
		for change := range changes.ResultChan() {
			if node, ok := change.Object.(*corev1.Node); ok {
				o.note(t, node)
			}
		}
		if t.Context().Err() == nil {
			t.Error("the watch of the nodes ended early")
		}
	})
	t.Cleanup(func() {
		changes.Stop()
		watching.Wait()
	})
	return o
}

func (o *outages) note(t *testing.T, node *corev1.Node) {
	o.mu.Lock()
	defer o.mu.Unlock()
	isOut := node.Labels[scratchLabel] != v1.FileSystemReady
	if isOut == o.now[node.Name] {
		return
	}
	t.Logf("%s shows %v", node.Name, labelsAndConditions(node))
	delete(o.now, node.Name)
	if isOut {
		o.now[node.Name] = true
		o.ever[node.Name] = true
	}
	o.most = max(o.most, len(o.now))
}

// want checks the outages since its last call.
func (o *outages) want(t *testing.T, nodes int) {
	t.Helper()
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.ever) != nodes || o.most != 1 || len(o.now) > 0 {
		t.Errorf("%v were out, at most %d at once, and %v still are; want %d, one at a time", slices.Sorted(maps.Keys(o.ever)), o.most, o.now, nodes)
	}
	clear(o.ever)
	o.most = 0
}

// TestRollingUpgradeOnLustre takes three nodes from 2.15 to 2.17 by one edit, under pods that keep starting and ending.
func TestRollingUpgradeOnLustre(t *testing.T) {
	old, err := lab.FindLustre("2.15")
	lab.Check(t, err)
	next, err := lab.FindLustre("2.17")
	lab.Check(t, err)
	l := lab.New(t)
	server := l.Server(t, lab.ServerOptions{}, "testfs")
	c := kubenode.New(t, l)
	names := []string{"a", "b", "c"}
	for _, name := range names {
		node := c.Join(t, kubenode.NodeOptions{GuestOptions: lab.GuestOptions{Name: name}})
		// A tunnel device in each new namespace moves a pod's eth0 off the index of the host's.
		node.Sh(t, "modprobe ipip")
		for _, tree := range []lab.LustreTree{old, next} {
			installBundle(t, node, l, tree)
		}
	}
	c.Install(t, fmt.Sprintf(`
controller: {replicas: 1}
fileSystems:
  scratch: {source: %q, mountRoot: /mnt/lustre/scratch, namespaces: {default: {modes: [ReadWriteMany]}}}
clientConfigs:
  all: {modules: {upgrade: Rolling, bundles: [/opt/lustre-%s]}}
`, server.Source("testfs"), old.Version))
	editToNext := func(t *testing.T, parameters string) {
		t.Helper()
		patch := fmt.Sprintf(`{"spec": {"modules": {"bundles": ["/opt/lustre-%s"], "parameters": %s}}}`, next.Version, parameters)
		c.Ctl(t, "patch", "lustreclientconfig/all", "--type=merge", "--patch", patch)
	}
	awaitVersion := func(t *testing.T, version string) {
		t.Helper()
		for _, name := range names {
			c.AwaitLabel(t, name, v1.LabelClientVersion, version)
			c.AwaitLabel(t, name, scratchLabel, v1.FileSystemReady)
		}
	}
	// awaitUpdated waits for the configuration's condition, as "reason: message".
	awaitUpdated := func(t *testing.T, want string) {
		t.Helper()
		const condition = `jsonpath={range .status.conditions[?(@.type=="Updated")]}{.reason}: {.message}{end}`
		lab.Eventually(t, func(context.Context) error {
			time.Sleep(2 * time.Second)
			got, err := c.Kubectl("get", "lustreclientconfig/all", "-o", condition)
			if err == nil && !strings.Contains(got, want) {
				err = fmt.Errorf("the condition is %q; want %q", got, want)
			}
			return err
		})
	}
	awaitVersion(t, old.Version)
	lab.Check(t, c.Apply(shortJobs))
	out := watchOutages(t, c)

	step(t, "exactly one node tries a bad set, and recovers", func(t *testing.T) {
		// A value that only the module itself refuses: there are not so many CPUs.
		editToNext(t, `{"libcfs": {"cpu_pattern": "0[999]"}, "lnet": {"cpu_pattern": "0[999]"}}`)
		awaitUpdated(t, "UpgradeHalted")
		awaitVersion(t, old.Version)
		// Twice the time in which the controller would grant another turn.
		time.Sleep(time.Minute)
		awaitUpdated(t, "cpu_pattern")
		out.want(t, 1)
	})
	step(t, "a good edit upgrades one node after another, across a restart of the controller", func(t *testing.T) {
		editToNext(t, "null")
		awaitUpdated(t, "run on 1 of 3 nodes")
		c.RestartController(t)
		awaitUpdated(t, "run on 2 of 3 nodes")
		awaitUpdated(t, "Updated: the wanted modules run on 3 of 3 nodes")
		awaitVersion(t, next.Version)
		out.want(t, len(names))
	})
	job, err := c.Client.BatchV1().Jobs("default").Get(t.Context(), "work", metav1.GetOptions{})
	lab.Check(t, err)
	t.Logf("%d pods succeeded", job.Status.Succeeded)
	if job.Status.Failed > 0 || job.Status.Succeeded < 5 {
		t.Errorf("%d pods failed and %d succeeded", job.Status.Failed, job.Status.Succeeded)
	}
}

// installBundle copies a client to a bundle directory of the node.
func installBundle(t *testing.T, node *lab.Guest, l *lab.Lab, tree lab.LustreTree) {
	t.Helper()
	modules, err := l.Share(tree.ModulesDir())
	lab.Check(t, err)
	node.Sh(t, "mkdir -p %[1]s; cp -r %[2]s/. %[1]s", "/opt/lustre-"+tree.Version+"/lib/modules/"+tree.Kernel, modules)
}
