package fsx

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/kube/report"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func TestAWaitingDeletionNamesWhatHoldsTheMount(t *testing.T) {
	w := newWorld(t)
	w.addClass("")
	w.start(0)
	claim := w.addClaim()
	pv := w.awaitBound(claim)

	holder := snapshot.Task{PID: 4711, Command: "collector", Pod: "monitoring/collector-x7k2p"}
	held := report.Summarize(&snapshot.Node{FileSystems: []snapshot.FileSystem{
		{Name: "other", Verdict: health.Fault(snapshot.Removing, "is held by a stranger", "")},
		{Name: pv.Name, Verdict: health.Fault(snapshot.Removing, "is held by "+health.Tasks([]snapshot.Task{holder}), "")},
	}})
	for name, annotation := range map[string]string{"a-damaged": "{", "b-held": held.Encode()} {
		check(t, w.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{
			Name:        name,
			Labels:      map[string]string{v1.FileSystemLabel(pv.Name): v1.FileSystemNotReady},
			Annotations: map[string]string{report.Annotation: annotation},
		}}))
	}
	w.remove(claim)
	w.awaitEvent("PersistentVolume Normal WaitingForUnmount", "a-damaged, b-held", annotationSkipUnmount,
		"b-held reports: is held by collector (pid 4711) in pod monitoring/collector-x7k2p")
	w.wantCalls("DeleteFileSystem", 0)
}

// addNode adds a node that has the volume's file system, and reports the reason for it unless that is empty.
func (w *world) addNode(name string, pv *corev1.PersistentVolume, r snapshot.Reason) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name:   name,
		Labels: map[string]string{v1.FileSystemLabel(pv.Name): v1.FileSystemNotReady},
	}}
	if r != "" {
		state := &snapshot.Node{FileSystems: []snapshot.FileSystem{{Name: pv.Name, Verdict: health.Fault(r, "", "")}}}
		node.Annotations = map[string]string{report.Annotation: report.Summarize(state).Encode()}
	}
	check(w.t, w.Create(w.t.Context(), node))
	return node
}

// startWithFleet also runs the part whose finalizer holds a resource for the nodes. It returns a bound claim.
func (w *world) startWithFleet(adjust ...func(*Options)) (*corev1.PersistentVolumeClaim, *corev1.PersistentVolume) {
	w.withFleet = true
	w.addClass("")
	w.start(0, adjust...)
	claim := w.addClaim()
	pv := w.awaitBound(claim)
	resource := resourceOf(pv)
	w.eventually("the resource has its finalizer", func() bool { return w.refresh(resource) && len(resource.Finalizers) > 0 })
	return claim, pv
}

func TestADeadIdleNodeDoesNotHoldUpADeletion(t *testing.T) {
	w := newWorld(t)
	claim, pv := w.startWithFleet(patient)
	w.addNode("dead", pv, snapshot.Idle)
	// A node says Idle too while its last pod has gone but a process holds the mount. It tells once it sees the deletion.
	slow := w.addNode("slow", pv, snapshot.Idle)
	w.remove(claim)
	w.awaitEvent("WaitingForUnmount", "dead, slow")
	w.addNode("held", pv, snapshot.Removing)
	w.remove(slow)

	w.forbidDeletion()
	w.awaitEvent("WaitingForUnmount", "let go of it: held;")
	w.between = func() {}
	w.remove(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "held"}})
	w.awaitNothingLeft()
}

func TestSkippingTheUnmountFreesTheResourceToo(t *testing.T) {
	w := newWorld(t)
	claim, pv := w.startWithFleet()
	w.addNode("dead", pv, snapshot.Removing)
	w.remove(claim)
	w.awaitEvent("WaitingForUnmount", "dead")
	w.patch(pv, `{"metadata":{"annotations":{%q:"true"}}}`, annotationSkipUnmount)
	w.awaitNothingLeft()
}

func TestRetainFreesAVolumeOfAnotherRegion(t *testing.T) {
	w := newWorld(t)
	w.addClass("")
	first := w.start(0)
	claim := w.addClaim()
	pv := w.awaitBound(claim)
	first.stop()
	w.remove(claim)
	w.remove(pv)
	w.start(0, func(o *Options) { o.AWS.Region = "eu-west-1" })
	w.awaitEvent("Warning NotOwned", "is in us-east-1")
	w.patch(pv, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
	w.eventually("the volume is gone", func() bool { return !w.refresh(pv) })
}

func TestADeletedVolumeSaysWhatItWaitsFor(t *testing.T) {
	w := newWorld(t)
	w.addClass("")
	first := w.start(0)
	claim := w.addClaim()
	pv := w.awaitBound(claim)
	w.remove(pv)
	w.awaitEvent("PersistentVolume Warning StillInUse", claim.Name, "Retain")

	w.patch(resourceOf(pv), `{"metadata":{"finalizers":["example.com/backup"]}}`)
	w.remove(claim)
	w.awaitEvent("WaitingForUnmount", "example.com/backup", annotationSkipUnmount)

	first.stop()
	w.start(0, func(o *Options) { o.AWS = nil })
	w.awaitEvent("PersistentVolume Warning FSxDisabled", "Retain")
	w.patch(pv, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
	w.eventually("the volume is gone", func() bool { return !w.refresh(pv) })
	w.wantCalls("DeleteFileSystem", 0)
}
