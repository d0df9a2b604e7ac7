//go:build lustre

package fsx

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/lustre-agent/lustre-agent/integration/cluster"
	"github.com/lustre-agent/lustre-agent/integration/fsxserver"
	"github.com/lustre-agent/lustre-agent/integration/kubenode"
	"github.com/lustre-agent/lustre-agent/integration/lab"
)

const dnsName = "fs.fsx.test"

// site is a cluster with one node, and an FSx API whose every file system is the lab's Lustre server.
type site struct {
	*kubenode.Cluster
	api    *fsxserver.Server
	apiURL string
	server *lab.Server
	node   *lab.Guest
	// witness is another client, which shows what has really reached the server.
	witness *lab.Guest
}

func serve(t *testing.T, l *lab.Lab, handler http.Handler) (url string) {
	listener, err := l.Listen("tcp", lab.HostAddr(0).String()+":0")
	lab.Check(t, err)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return "http://" + listener.Addr().String()
}

func newSite(t *testing.T) *site {
	l := lab.New(t)
	s := &site{Cluster: kubenode.New(t, l), api: &fsxserver.Server{DNSName: dnsName, MountName: "testfs"}}
	clusterID, err := s.Kubectl("get", "namespace", "kube-system", "--output=jsonpath={.metadata.uid}")
	lab.Check(t, err)
	s.api.Policy, err = fsxserver.DocumentedPolicy(strings.TrimSpace(clusterID))
	lab.Check(t, err)
	s.apiURL = serve(t, l, s.api)
	s.server = l.Server(t, lab.ServerOptions{}, "testfs")
	stop, err := l.ServeDNS(map[string]netip.Addr{dnsName: s.server.Addr()})
	lab.Check(t, err)
	t.Cleanup(stop)
	s.witness = stockClient(t, l, s.server, "2.15")
	s.witness.Sh(t, "chmod 777 "+mountPoint)
	s.node = s.Join(t, kubenode.NodeOptions{GuestOptions: lab.GuestOptions{Lustre: "2.15"}})
	// A tunnel device in each pod keeps its eth0 from having the host's index, which a 2.15 client mistakes for its own link.
	s.node.Sh(t, "modprobe ipip")

	values := "fsx: {enabled: true}\ncontroller:\n  replicas: 1\n  extraArgs: [--fsx-poll-interval=2s]\n  env:\n"
	for _, variable := range fsxserver.Environment(s.apiURL) {
		name, value, _ := strings.Cut(variable, "=")
		values += fmt.Sprintf("    - {name: %s, value: %q}\n", name, value)
	}
	s.Install(t, values)
	return s
}

// applyExample applies a file of daemonset/examples, with each of its placeholders replaced.
func (s *site) applyExample(t *testing.T, name string, placeholders ...string) {
	root, err := cluster.RepositoryRoot()
	lab.Check(t, err)
	text, err := os.ReadFile(filepath.Join(root, "daemonset/examples", name))
	lab.Check(t, err)
	lab.Check(t, s.Apply(strings.NewReplacer(placeholders...).Replace(string(text))))
}

// await waits until kubectl prints something that holds want, or nothing if want is empty.
func (s *site) await(t *testing.T, want string, args ...string) {
	t.Helper()
	lab.Eventually(t, func(context.Context) error {
		got, err := s.Kubectl(args...)
		if err == nil && (!strings.Contains(got, want) || (want == "" && got != "")) {
			err = fmt.Errorf("kubectl %v printed %q; want %q", args, got, want)
		}
		return err
	})
}

// write has a pod write its own name through a claim, and checks that it reached the server.
func (s *site) write(t *testing.T, pod, claim string) {
	lab.Check(t, s.Apply(fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: %s}
spec:
  terminationGracePeriodSeconds: 1
  containers: [{name: main, image: %q, volumeMounts: [{name: data, mountPath: /data}]}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: %s}}]
`, pod, kubenode.WorkloadImage, claim)))
	s.AwaitPod(t, "default", pod, corev1.PodRunning)
	_, err := s.Exec("default", pod, fmt.Sprintf("echo %[1]s >/data/%[1]s; sync", pod))
	lab.Check(t, err)
	if got := s.witness.Sh(t, "cat %s/%s", mountPoint, pod); got != pod {
		t.Fatalf("another client reads %q; want %q", got, pod)
	}
}

func (s *site) lustreMounts(ctx context.Context) (string, error) {
	return s.node.Run(ctx, "grep ' lustre ' /proc/1/mounts || true")
}

// claimLifecycle goes from a claim to a pod's write and back to nothing. observe hears of each call to FSx.
func (s *site) claimLifecycle(t *testing.T, pod string, observe func(operation string), whileBound func()) {
	before := s.api.Created()
	s.api.Misbehave(func(f *fsxserver.Faults) {
		f.After = func(operation string) {
			observe(operation)
			if operation != "DeleteFileSystem" {
				return
			}
			if mounts, err := s.lustreMounts(t.Context()); err != nil || mounts != "" {
				t.Errorf("the file system was deleted while the node had %q, %v", mounts, err)
			}
		}
	})
	defer s.api.Misbehave(func(f *fsxserver.Faults) { f.After = nil })

	s.applyExample(t, "fsx-claim.yaml")
	s.write(t, pod, "training-data")
	if mounts, err := s.lustreMounts(t.Context()); err != nil || !strings.Contains(mounts, "noatime") || !strings.Contains(mounts, ",flock") {
		t.Errorf("the node has %q, %v; want the class's mount options", mounts, err)
	}
	s.Ctl(t, "patch", "pvc", "training-data", "-p", `{"spec":{"resources":{"requests":{"storage":"2000Gi"}}}}`)
	s.await(t, "2400Gi", "get", "pvc", "training-data", "-o", "jsonpath={.status.capacity.storage}")
	whileBound()

	s.Ctl(t, "delete", "pvc", "training-data", "--wait=false")
	s.DeletePod(t, "default", pod)
	s.await(t, "", "get", "pv,lustrefilesystems.lustre-agent.io", "-o", "name")
	if left, made := len(s.api.FileSystems()), s.api.Created()-before; left != 0 || made != 1 {
		t.Errorf("%d file systems were made and %d are left; want 1 and 0", made, left)
	}
}

func TestFSx(t *testing.T) {
	s := newSite(t)

	t.Run("from a claim to deletion, with the prewarm example", func(t *testing.T) {
		s.claimLifecycle(t, "writer", func(string) {}, func() { s.trainOnReleasedData(t) })
	})

	t.Run("the same with the controller killed at each step", func(t *testing.T) {
		s.Ctl(t, "-n", kubenode.Namespace, "scale", "deployment/lustre-agent-controller", "--replicas=0")
		defer s.Ctl(t, "-n", kubenode.Namespace, "scale", "deployment/lustre-agent-controller", "--replicas=1")
		s.await(t, "", "-n", kubenode.Namespace, "get", "pods", "-l", "app.kubernetes.io/component=controller", "-o", "name")
		victim := startVictim(t, s)
		s.claimLifecycle(t, "survivor", victim.afterFSxCall, func() {})
		victim.checkDeaths(t)
	})

	t.Run("attach by ID", func(t *testing.T) {
		deletions := s.api.Calls("DeleteFileSystem")
		id := s.api.Add(fsxserver.FileSystem{FileSystemTypeVersion: "2.10", SubnetIDs: []string{"subnet-0123456789abcdef0"}})
		s.Ctl(t, "label", "node", s.node.Name, corev1.LabelTopologyZone+"=us-east-1a")
		s.applyExample(t, "fsx-attach.yaml", "fs-0123456789abcdef0", id)
		s.await(t, "VersionIncompatible", "get", "node", s.node.Name, "-o", "jsonpath={.status.conditions[*].reason}")

		s.api.Change(id, func(fs *fsxserver.FileSystem) { fs.FileSystemTypeVersion = "2.15" })
		// The example's volume needs no label, so a pod made sooner would wait out the kubelet's back-off.
		s.await(t, s.node.Name, "get", "nodes", "-l", "fs.lustre-agent.io/datasets=ready", "-o", "name")
		s.write(t, "attached", "datasets-rwx")
		s.node.Await(t, "grep -x 512 /sys/fs/lustre/llite/*/statahead_max")
		s.await(t, fsxserver.Zone, "-n", kubenode.Namespace, "exec", s.AgentPod(t, s.node.Name).Name, "--", "/lustre-agent", "status")

		s.DeletePod(t, "default", "attached")
		s.Ctl(t, "delete", "lustrefilesystems.lustre-agent.io", "datasets", "--timeout=5m")
		if len(s.api.FileSystems()) != 1 || s.api.Calls("DeleteFileSystem") != deletions {
			t.Error("a file system that was only attached has been deleted")
		}
	})
}

func (s *site) trainOnReleasedData(t *testing.T) {
	setCoordinator(t, s.server, "enabled", "enabled")
	startCopytool(t, s.witness)
	s.witness.Sh(t, "mkdir %[1]s/train; cd %[1]s/train; echo one >a; echo two >b", mountPoint)
	archiveAndRelease(t, s.witness, mountPoint+"/train/*")

	s.applyExample(t, "prewarm-job.yaml", "registry.example.com/lustre-agent:latest", kubenode.AgentImage, "registry.example.com/trainer:latest", kubenode.WorkloadImage)
	s.await(t, "Complete", "get", "job", "train", "-o", "jsonpath={.status.conditions[*].type}")
	s.await(t, "2 queued, 2 restored", "logs", "job/train", "-c", "prewarm")
	s.await(t, "one\ntwo", "logs", "job/train", "-c", "train")
	s.Ctl(t, "delete", "job", "train", "--cascade=foreground")
}
