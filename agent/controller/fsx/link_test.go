package fsx

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lustre-agent/lustre-agent/integration/cluster"
	"github.com/lustre-agent/lustre-agent/integration/fsxserver"
)

// patient lengthens the wait for an import task, so that a busy machine still gets its several looks.
func patient(o *Options) { o.PollInterval = 250 * time.Millisecond }

func (w *world) wantNoVolume() {
	w.t.Helper()
	if w.count(&corev1.PersistentVolumeList{}) != 0 {
		w.t.Fatal("there is a volume, though its files are not listed")
	}
}

func TestTheExampleBindsWithTheDocumentedPolicyOnceItsFilesAreListed(t *testing.T) {
	w := newWorld(t)
	root, err := cluster.RepositoryRoot()
	check(t, err)
	_, err = controlPlane.cluster.Kubectl("apply", "-f", filepath.Join(root, "daemonset/examples/fsx-claim.yaml"))
	check(t, err)
	var system corev1.Namespace
	system.Name = metav1.NamespaceSystem
	w.refresh(&system)
	w.api.Policy, err = fsxserver.DocumentedPolicy(string(system.UID))
	check(t, err)
	w.start(0, patient, func(o *Options) { o.ClusterID = "" })

	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "training-data"}}
	w.awaitBound(claim)
	if got := w.api.Associations()[0].Import; got != "SUCCEEDED" {
		t.Fatalf("the claim is bound while the import task is %q", got)
	}
	w.awaitEvent("Normal LinkingS3", "has yet to start")
	if events := w.events(); strings.Contains(events, "Warning") {
		t.Errorf("want no warning, got:\n%s", events)
	}
}

func TestAnImportTaskThatNeverAppearsIsReported(t *testing.T) {
	w := newWorld(t)
	w.misbehave(fsxserver.Faults{NoImportTask: true})
	w.addClass(linkedClass)
	// Each controller is replaced before the wait is over, so the wait must outlast them.
	current := w.start(0)
	looks := 0
	w.between = func() {
		if now := w.api.Calls("DescribeDataRepositoryTasks"); now > looks+4 {
			looks = now
			current.stop()
			current = w.start(0)
		}
	}
	w.awaitBound(w.addClaim())
	w.awaitEvent("Warning ImportIncomplete", "no import task", "create-data-repository-task")
}

func TestAnImportPathIsWaitedFor(t *testing.T) {
	w := newWorld(t)
	w.misbehave(fsxserver.Faults{AssociationEnds: "MISCONFIGURED"})
	w.addClass(importingClass)
	w.between = w.wantNoVolume
	w.start(0, patient)
	claim := w.addClaim()
	w.awaitEvent("Normal LinkingS3", testData)
	w.awaitEvent("Warning Misconfigured", testData, fsxserver.FailureMessage, "costs money")

	w.between = func() {}
	w.misbehave(fsxserver.Faults{})
	w.awaitBound(claim)
	w.wantCreated(1)
}

func TestARefusedBucketNamesTheFixAndTheCost(t *testing.T) {
	const fix = "s3:Get*, s3:List* and s3:PutObject"
	t.Run("an association", func(t *testing.T) {
		w := newWorld(t)
		w.misbehave(fsxserver.Faults{Denied: "s3:PutObject"})
		w.addClass(linkedClass)
		w.start(0)
		claim := w.addClaim()
		w.awaitEvent("PersistentVolumeClaim Warning AccessDenied", testData, fix, "fs-00000000000000001 exists and costs money")
		w.wantNoVolume()
		w.misbehave(fsxserver.Faults{})
		w.awaitBound(claim)
		w.wantCreated(1)
	})
	t.Run("an import path", func(t *testing.T) {
		w := newWorld(t)
		w.addClass("s3ImportPath=s3://not-in-the-policy")
		w.start(0)
		w.addClaim()
		w.awaitEvent("PersistentVolumeClaim Warning AccessDenied", fix)
		w.wantCreated(0)
		if events := w.events(); strings.Contains(events, "costs money") {
			t.Errorf("nothing was created, yet:\n%s", events)
		}
	})
}
