package volumes

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/csi/volume"
	"github.com/lustre-agent/lustre-agent/integration/cluster"
)

type access = map[string]v1.NamespaceAccess

var bothModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany, corev1.ReadOnlyMany}

func replaces(old *corev1.PersistentVolumeClaim) func(*corev1.PersistentVolumeClaim) bool {
	return func(claim *corev1.PersistentVolumeClaim) bool { return claim.UID != old.UID }
}

func newClaim(namespace, name, class string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: meta(namespace, name), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: bothModes[:1], StorageClassName: &class,
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
}

func (r rig) wantUntouched(claim *corev1.PersistentVolumeClaim) {
	r.Helper()
	now := &corev1.PersistentVolumeClaim{ObjectMeta: meta(claim.Namespace, claim.Name)}
	if err := r.read(now); err != nil || now.UID != claim.UID || now.DeletionTimestamp != nil {
		r.Errorf("claim %s was deleted: %v", claim.Name, err)
	}
}

func (r rig) awaitNoVolumes(fileSystem string) {
	r.Helper()
	cluster.Eventually(r, func() error {
		if left := r.volumesOf(fileSystem); len(left) > 0 {
			return fmt.Errorf("volumes are left: %+v", left)
		}
		return nil
	})
}

func TestNamespaceVolumes(t *testing.T) {
	inParallel(t, map[string]func(rig){
		"each mode gets a claim":            eachModeGetsAClaim,
		"a deleted claim comes back":        aDeletedClaimComesBack,
		"a stranger's claim is left alone":  aStrangersClaimIsLeftAlone,
		"removal waits for pods":            removalWaitsForPods,
		"a change waits for pods":           aChangeWaitsForPods,
		"identity shuts a namespace out":    identityShutsANamespaceOut,
		"a deleted resource waits for pods": aDeletedResourceWaitsForOtherVolumes,
	})
}

func eachModeGetsAClaim(r rig) {
	// Joined by dashes, these two pairs read the same.
	r.create(namespace("c"), fileSystem("a-b", access{"c": {Modes: bothModes, Subdirectory: "/projects/c/"}}), fileSystem("a", access{"b-c": {}}))
	for name, readOnly := range map[string]bool{"a-b-rwx": false, "a-b-rox": true} {
		_, pv := r.awaitBound("c", name)
		want := volume.Volume{FileSystem: "a-b", Namespace: "c", Grant: volume.GrantResource, Subdirectory: "projects/c", ReadOnly: readOnly}
		if got, err := volume.FromPersistentVolume(pv); got != want {
			r.Errorf("%s has the volume %+v, %v; want %+v", name, got, err, want)
		}
		if term := pv.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0]; term.Key != "fs.lustre-agent.io/a-b" || term.Values[0] != "ready" {
			r.Errorf("%s has the affinity %v", name, term)
		}
	}
	if early := r.volumesOf("a"); len(early) > 0 {
		r.Errorf("a namespace that does not exist has the volume %s", early[0].Name)
	}
	r.create(namespace("b-c"))
	r.awaitBound("b-c", "a-rwx")
}

func aDeletedClaimComesBack(r rig) {
	r.create(namespace("again"), fileSystem("again", access{"again": {}}))
	claim, _ := r.awaitBound("again", "again-rwx")
	r.delete(claim)
	_, pv := r.awaitBound("again", "again-rwx", replaces(claim))

	r.edit(pv, func() { pv.Finalizers = nil })
	r.delete(pv)
	r.awaitBound("again", "again-rwx", func(*corev1.PersistentVolumeClaim) bool {
		now := r.volumesOf("again")
		return len(now) == 1 && now[0].UID != pv.UID && now[0].Status.Phase == corev1.VolumeBound
	})
}

func aStrangersClaimIsLeftAlone(r rig) {
	theirs := newClaim("taken", "data", "other")
	r.create(namespace("taken"), theirs, fileSystem("taken", access{"taken": {ClaimName: "data"}}))
	r.awaitEvent("taken", "NameTaken: claim taken/data")
	r.wantUntouched(theirs)
	r.delete(theirs)
	r.awaitBound("taken", "data")
}

func removalWaitsForPods(r rig) {
	fs := fileSystem("leaving", access{"leaving": {Modes: bothModes}})
	r.create(namespace("leaving"), fs)
	used, _ := r.awaitBound("leaving", "leaving-rwx")
	idle, _ := r.awaitBound("leaving", "leaving-rox")
	pod := r.runPod("leaving", "writer", used.Name, corev1.PodRunning)
	done := r.runPod("leaving", "done", used.Name, corev1.PodSucceeded)
	r.delete(fs)
	r.awaitGone(idle)
	r.awaitEvent("leaving", "leaving/leaving-rwx or of its file system waits for the pods writer")
	r.wantUntouched(used)
	r.must(r.read(fs))

	r.delete(pod)
	r.awaitGone(fs)
	r.awaitEvent(used.Name, "waits for the pods done")
	r.delete(done)
	r.awaitGone(used)
	r.awaitNoVolumes("leaving")
}

func aChangeWaitsForPods(r rig) {
	fs := fileSystem("changing", access{"changing": {}})
	r.create(namespace("changing"), fs)
	old, _ := r.awaitBound("changing", "changing-rwx")
	pod := r.runPod("changing", "starting", old.Name, corev1.PodPending)
	done := r.runPod("changing", "done", old.Name, corev1.PodSucceeded)
	r.edit(fs, func() { fs.Spec.Scheduling = v1.SchedulingNone })
	r.awaitEvent(old.Name, "waits for the pods done, starting")
	r.delete(done)
	r.wantUntouched(old)

	// Nodes now refuse the old volume, so its waiting pod is no reason to let more pods choose it.
	r.edit(fs, func() { fs.Spec.Namespaces = access{"changing": {Subdirectory: "part"}} })
	r.awaitDeleting(old)
	r.delete(pod)
	_, pv := r.awaitBound("changing", old.Name, replaces(old))
	if v, err := volume.FromPersistentVolume(pv); v.Subdirectory != "part" || pv.Spec.NodeAffinity != nil {
		r.Errorf("the new volume is %+v, %v, with the affinity %v", v, err, pv.Spec.NodeAffinity)
	}
}

func (r rig) awaitDeleting(claim *corev1.PersistentVolumeClaim) {
	r.Helper()
	cluster.Eventually(r, func() error {
		if err := r.read(claim); err != nil || claim.DeletionTimestamp == nil {
			return fmt.Errorf("claim %s still takes new pods: %v", claim.Name, err)
		}
		return nil
	})
}

func identityShutsANamespaceOut(r rig) {
	ns, fs := namespace("strict"), fileSystem("strict", access{"strict": {}})
	fs.Spec.Identity = v1.IdentityNamespace
	r.create(ns, fs)
	r.awaitEvent("strict", "no UID is enforced in namespace strict")
	r.awaitNoVolumes("strict")
	r.edit(ns, func() {
		ns.Labels[v1.LabelInject], ns.Annotations = "true", map[string]string{v1.AnnotationUID: "1500"}
	})
	claim, _ := r.awaitBound("strict", "strict-rwx")

	r.runPod("strict", "job", claim.Name, corev1.PodRunning)
	r.edit(ns, func() { delete(ns.Labels, v1.LabelInject) })
	r.awaitDeleting(claim)
	// The job keeps the claim Bound, so only the nodes can stop a new pod.
	r.await(fs, "the namespace barred", func() bool { return fs.Annotations[v1.AnnotationBarredNamespaces] == "strict" })
	r.edit(ns, func() { ns.Labels[v1.LabelInject] = "true" })
	r.await(fs, "no namespace barred", func() bool { return fs.Annotations[v1.AnnotationBarredNamespaces] == "" })
}

func aDeletedResourceWaitsForOtherVolumes(r rig) {
	fs, claim := fileSystem("static", nil), newClaim("static", "data", "")
	pv := volume.Volume{FileSystem: "static", Namespace: "static", Grant: volume.GrantVolume}.PersistentVolume("static", "data", v1.SchedulingNone)
	pv.Spec.Capacity = claim.Spec.Resources.Requests
	r.create(namespace("static"), fs, pv, claim)
	r.awaitBound("static", "data")
	cluster.Eventually(r, func() error {
		if err := r.read(fs); err != nil || len(fs.Finalizers) == 0 {
			return fmt.Errorf("the resource has no finalizer: %v", err)
		}
		return nil
	})
	pod := r.runPod("static", "job", "data", corev1.PodRunning)
	r.delete(fs)
	r.awaitEvent("static", "waits for the pods job")
	r.delete(pod)
	r.awaitGone(fs)
	r.wantUntouched(claim)
	r.must(r.read(pv))
}

func TestNamespaceVolumesWithTheControllerKilledAtEveryStep(t *testing.T) {
	r := newRig(t)
	r.startControllers(everyStep)
	fs := fileSystem("killed", access{"killed": {}})
	r.create(namespace("killed"), fs)
	claim, _ := r.awaitBound("killed", "killed-rwx")
	r.delete(claim)
	claim, _ = r.awaitBound("killed", "killed-rwx", replaces(claim))
	if all := r.volumesOf("killed"); len(all) != 1 {
		t.Errorf("there are %d volumes, want 1", len(all))
	}
	r.delete(fs)
	r.awaitGone(fs)
	r.awaitGone(claim)
	r.awaitNoVolumes("killed")
}
