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
