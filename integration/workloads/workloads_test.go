//go:build lustre

package workloads

import (
	"context"
	"fmt"
	"os/exec"
	"path"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lustre-agent/lustre-agent/integration/lab"
)

// TestWorkloads runs its steps on one cluster. Each needs only the examples.
func TestWorkloads(t *testing.T) {
	s := newSite(t)
	s.applyExample(t, "work-and-scratch.yaml", "research", "scratch-rwx")
	s.applyExample(t, "project-namespace.yaml", "genomics", "projects-rwx")
	s.applyExample(t, "training-job.yaml", "training", "datasets")
	t.Run("examples", s.examplesWork)
	t.Run("limits", s.aTenantCannotOverstep)
	t.Run("directories", s.claimsAreApart)
	t.Run("squash", s.directoriesWorkUnderRootSquash)
	t.Run("on demand", s.anOnDemandFileSystemServesItsPodToTheEnd)
	t.Run("import", s.anImportedVolumeKeepsItsClaimName)
	t.Run("restarts", s.restartsDisturbNoPod)
	t.Run("dead server", s.podsEndWithTheServerDead)
	t.Run("reboot", s.noPodStartsOnABareDirectory)
}

func (s site) examplesWork(t *testing.T) {
	s.AwaitPod(t, "research", "hello", corev1.PodSucceeded)
	want(t, "the owners in $WORK and $SCRATCH", s.server.Sh(t, "stat -c %u:%g /mnt/work/hello /mnt/scratch/hello"), "1200:1200\n1200:1200")
	s.AwaitPod(t, "genomics", "align", corev1.PodSucceeded)
	want(t, "the result's owner", s.server.Sh(t, "stat -c %u:%g /mnt/work/projects/genomics/result"), "1500:1500")

	s.awaitOutput(t, "1", "get", "job", "-n", "training", "train", "-o", "jsonpath={.status.succeeded}")
	dir := s.directoryOf(t, "checkpoints", "checkpoints")
	want(t, "the checkpoint", s.server.Sh(t, "cat %s/epoch-1", dir), s.server.Sh(t, "echo sample | sha256sum"))
	want(t, "the directory", s.server.Sh(t, "stat -c '%%u:%%g %%a' %s", dir), "1300:1300 2770")
	// The lab's server keeps project IDs, but has no quotas.
	s.awaitEvent(t, "checkpoints", "SizeNotEnforced")
	s.server.Sh(t, `set -- $(lfs project -d %[1]s) $(lfs project %[1]s/epoch-1); test $1 -ge 1073741824; test $2 = P; test $4 = $1`, dir)
}

func (s site) aTenantCannotOverstep(t *testing.T) {
	const asks = `labels: {lustre-agent.io/mount: "true"}`
	root := strings.Replace(pod{namespace: "genomics", name: "root", metadata: asks}.manifest(), "runAsNonRoot: true, ", "", 1)
	// Pod Security would refuse it first.
	s.Ctl(t, "label", "namespace", "genomics", "pod-security.kubernetes.io/enforce-")
	wantError(t, s.Apply(s.adapt(root)), "must run as UID 1500")
	other := pod{namespace: "genomics", name: "other", uid: 1500, metadata: asks + ", annotations: {lustre-agent.io/file-systems: scratch}"}
	wantError(t, s.Apply(s.adapt(other.manifest())), `was not given the file system "scratch"`)

	// The node stands on its own: this namespace has no admission, and the volume is another namespace's in all but name.
	s.apply(t, `{apiVersion: v1, kind: PersistentVolume, metadata: {name: stray}, spec: {capacity: {storage: 1}, accessModes: [ReadWriteMany],
  csi: {driver: lustre-agent.io, volumeHandle: stray, volumeAttributes: {version: "1", fileSystem: work, namespace: research, grant: Resource}}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: training, name: stray},
  spec: {storageClassName: "", volumeName: stray, accessModes: [ReadWriteMany], resources: {requests: {storage: 1}}}}`)
	s.apply(t, pod{namespace: "training", name: "stray", uid: 1300, claims: []string{"stray"}}.manifest())
	s.awaitEvent(t, "stray", "is for namespace research, not training")
	s.DeletePod(t, "training", "stray")

	reader := pod{namespace: "training", name: "reader", uid: 1300, claims: []string{"datasets"}}
	s.start(t, reader)
	want(t, "what the pod sees", s.in(t, reader, "ls -A /datasets"), "part-1")
	_, err := s.Exec(reader.namespace, reader.name, "touch /datasets/new")
	wantError(t, err, "Read-only file system")
	s.DeletePod(t, reader.namespace, reader.name)
}

func (s site) claimsAreApart(t *testing.T) {
	start := time.Now()
	left := s.claim(t, "checkpoints", "left")
	t.Logf("a claim was bound in %v", time.Since(start))
	right := s.claim(t, "checkpoints", "right")
	s.server.Sh(t, "touch %s/before; chown 7:7 %[1]s/before", left)
	both := pod{namespace: "training", name: "both", uid: 1300, claims: []string{"left", "right"}}
	s.start(t, both)
	want(t, "the other claim", s.in(t, both, "touch /left/mine; ls -A /right; test ! -e /right/../"+path.Base(left)), "")
	want(t, "an owner under fsGroup", s.server.Sh(t, "stat -c %%u:%%g %s/before", left), "7:7")
	s.DeletePod(t, both.namespace, both.name)

	// A file stands for a symbolic link, which the lab's server cannot make.
	s.server.Sh(t, "rmdir %s; touch %[1]s", right)
	s.apply(t, pod{namespace: "training", name: "swapped", uid: 1300, claims: []string{"right"}}.manifest())
	s.awaitEvent(t, "swapped", "not a directory")
	s.DeletePod(t, "training", "swapped")
	s.Ctl(t, "delete", "pvc", "-n", "training", "right")
	s.awaitEvent(t, "pvc-"+path.Base(right), "not a directory")
	s.server.Sh(t, "test -e %s/mine; rm %s", left, right)

	s.Ctl(t, "delete", "pvc", "-n", "training", "left")
	s.RestartController(t)
	s.server.Await(t, "test ! -e %s", left)
	s.Ctl(t, "wait", "--for=delete", "--timeout=5m", "pv/pvc-"+path.Base(left), "pv/pvc-"+path.Base(right))
}

func (s site) directoriesWorkUnderRootSquash(t *testing.T) {
	s.server.Sh(t, "mkdir -m 711 /mnt/scratch/squashed; chown 99:99 /mnt/scratch/squashed")
	s.server.Sh(t, "lctl set_param mdt.scratch-*.nosquash_nids='0@lo %s' mdt.scratch-*.root_squash=99:99", s.server.NID())
	defer s.server.Sh(t, "lctl set_param mdt.scratch-*.root_squash=0:0")
	want(t, "who root is", s.node.Sh(t, "touch /mnt/lustre/ml/by-root; stat -c %u /mnt/lustre/ml/by-root"), "99")

	s.apply(t, `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: squashed}, provisioner: lustre-agent.io,
  parameters: {fileSystem: ml, basePath: squashed}}`)
	dir := s.claim(t, "squashed", "private")
	want(t, "the directory", s.server.Sh(t, "stat -c '%%u:%%g %%a' %s", dir), "1300:1300 2770")
	writer := pod{namespace: "training", name: "private", uid: 1300, claims: []string{"private"}}
	s.start(t, writer)
	s.in(t, writer, "mkdir -p /private/a/b; echo x > /private/a/b/c; chmod 0 /private/a/b; chmod 700 /private/a")
	s.DeletePod(t, writer.namespace, writer.name)
	s.Ctl(t, "delete", "pvc", "-n", "training", "private")
	s.server.Await(t, `test -z "$(ls -A /mnt/scratch/squashed)"`)
}

func resource(name, more string) string {
	return fmt.Sprintf(`{apiVersion: lustre-agent.io/v1, kind: LustreFileSystem, metadata: {name: %[1]s},
  spec: {source: "10.0.0.1@tcp:/work", mountRoot: /mnt/lustre/%[1]s, namespaces: {training: {}}, %s}}`, name, more)
}

func (s site) anOnDemandFileSystemServesItsPodToTheEnd(t *testing.T) {
	s.apply(t, resource("rare", "onDemand: true"))
	s.node.Await(t, "busybox wget -qO- 127.0.0.1:9988/status | grep -q Idle")
	s.node.Sh(t, "! grep /mnt/lustre/rare /proc/mounts")
	user := pod{namespace: "training", name: "rare", uid: 1300, claims: []string{"rare-rwx"}}
	s.start(t, user)

	s.Ctl(t, "delete", "lustrefilesystems.lustre-agent.io", "rare", "--wait=false")
	s.awaitEvent(t, "rare-rwx", "waits for the pods rare")
	s.in(t, user, "echo x > /rare-rwx/after-deletion")
	s.DeletePod(t, user.namespace, user.name)
	s.Ctl(t, "wait", "--for=delete", "--timeout=5m", "lustrefilesystems.lustre-agent.io/rare")
	s.node.Await(t, "! grep /mnt/lustre/rare /proc/mounts")
	s.server.Sh(t, "test -e /mnt/work/after-deletion")
}

func (s site) anImportedVolumeKeepsItsClaimName(t *testing.T) {
	program, err := lab.Build("agent/cmd/lustre-agent")
	lab.Check(t, err)
	convert := exec.Command(program, "import", "-")
	convert.Stdin = strings.NewReader(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: old}, spec: {
  accessModes: [ReadOnlyMany], claimRef: {namespace: training, name: old-claim},
  csi: {driver: lustre-csi.hpe.com, volumeHandle: %q}}}`, s.server.Source("scratch/datasets")))
	resources, err := convert.Output()
	lab.Check(t, err)
	s.apply(t, string(resources))
	reader := pod{namespace: "training", name: "moved", uid: 1300, claims: []string{"old-claim"}}
	s.start(t, reader)
	want(t, "the old data", s.in(t, reader, "cat /old-claim/part-1; ! touch /old-claim/new 2>&-"), "sample")
	s.DeletePod(t, reader.namespace, reader.name)
}

// binds lists the mount IDs of the pods' binds.
const binds = "grep kubernetes.io~csi /proc/1/mountinfo | cut -d' ' -f1"

// steady writes for ever, and ends at its first error.
const steady = "while :; do date > /scratch-rwx/$HOSTNAME; sync /scratch-rwx/$HOSTNAME; sleep 1; done"

func (s site) restartsDisturbNoPod(t *testing.T) {
	writer := pod{namespace: "research", name: "steady", uid: 1200, claims: []string{"scratch-rwx"}, script: steady}
	s.start(t, writer)
	before := s.node.Sh(t, binds)
	s.RestartAgent(t, "node")
	s.node.Sh(t, "systemctl restart kubelet")
	// A new pod shows that the kubelet and the plugin have found each other again.
	s.start(t, pod{namespace: "research", name: "later", uid: 1200, claims: []string{"scratch-rwx"}})
	s.DeletePod(t, "research", "later")

	want(t, "the binds' mount IDs", s.node.Sh(t, binds), before)
	if status := s.Pod(t, writer.namespace, writer.name).Status.ContainerStatuses[0]; status.RestartCount > 0 || status.State.Running == nil {
		t.Errorf("the writer was disturbed: %+v", status)
	}

	s.Ctl(t, "patch", "lustrefilesystems.lustre-agent.io", "scratch", "--type=merge", "-p", `{"spec": {"maintenance": true}}`)
	s.node.Await(t, "busybox wget -qO- 127.0.0.1:9988/status | grep -q research/steady")
	s.Ctl(t, "patch", "lustrefilesystems.lustre-agent.io", "scratch", "--type=merge", "-p", `{"spec": {"maintenance": false}}`)
	s.DeletePod(t, writer.namespace, writer.name)
	want(t, "the binds that are left", s.node.Sh(t, binds), "")
}

func (s site) podsEndWithTheServerDead(t *testing.T) {
	s.claim(t, "checkpoints", "stranded")
	stranded := pod{namespace: "training", name: "stranded", uid: 1300, claims: []string{"stranded", "datasets"}}
	s.start(t, stranded)
	s.in(t, stranded, "cp /datasets/part-1 /stranded; sync /stranded/part-1")

	heal := s.Lab.Fault(t, lab.Fault{Kind: lab.Blackhole, Server: s.server.Addr()})
	s.AwaitLabel(t, "node", "fs.lustre-agent.io/ml", "not-ready")
	start := time.Now()
	s.DeletePod(t, stranded.namespace, stranded.name)
	t.Logf("with the server dead, the pod was gone in %v", time.Since(start))
	heal()
	s.AwaitLabel(t, "node", "lustre-agent.io/ready", "true")
}

func (s site) noPodStartsOnABareDirectory(t *testing.T) {
	// With no affinity on its volume, only the plugin stands between this pod and the mount point.
	s.apply(t, resource("anywhere", "scheduling: None"))
	early := pod{namespace: "training", name: "early", uid: 1300, claims: []string{"anywhere-rwx"}, script: "echo started >> /anywhere-rwx/starts; sync"}
	s.start(t, early)
	s.server.Await(t, "test -s /mnt/work/starts")

	lab.Check(t, s.node.Shutdown(lab.Context(t)))
	heal := s.Lab.Fault(t, lab.Fault{Kind: lab.Blackhole, Server: s.server.Addr()})
	lab.Check(t, s.node.PowerOn(lab.Context(t)))
	s.awaitEvent(t, "early", "file system anywhere is not ready on this node")
	want(t, "the binds in the outage", s.node.Sh(t, binds), "")
	heal()

	lab.Eventually(t, func(context.Context) error {
		_, err := s.Exec(early.namespace, early.name, "true")
		return err
	})
	s.server.Await(t, "test $(wc -l < /mnt/work/starts) = 2")
	if restarts := s.Pod(t, early.namespace, early.name).Status.ContainerStatuses[0].RestartCount; restarts > 1 {
		t.Errorf("the pod was started %d times after the reboot, and only one start reached Lustre", restarts)
	}
}
