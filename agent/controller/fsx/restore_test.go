package fsx

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/integration/fsxserver"
)

// The names that users and stored objects rely on.
const (
	stampKey     = "lustre-agent.io/owner-uid"
	deliveredKey = "lustre-agent.io/delivered"
)

func retain(class *storagev1.StorageClass) {
	class.ReclaimPolicy = new(corev1.PersistentVolumeReclaimRetain)
}

// restore leaves a cluster with nothing but new copies of the objects, as a second one with the same clusterId has
// after a dump is applied. No controller may be running.
func (w *world) restore(objects ...client.Object) {
	w.t.Helper()
	w.empty()
	for _, object := range objects {
		object.SetUID("")
		object.SetResourceVersion("")
		check(w.t, w.Create(w.t.Context(), object))
	}
}

// forbidDeletion ends the test if FSx is asked to delete anything.
func (w *world) forbidDeletion() {
	w.between = func() {
		if w.api.Calls("DeleteFileSystem") > 0 {
			w.t.Fatalf("a file system was deleted; events:\n%s", w.events())
		}
	}
}

func (w *world) adopt(pv *corev1.PersistentVolume) {
	w.t.Helper()
	w.patch(pv, `{"metadata":{"annotations":{%q:%q}}}`, stampKey, pv.UID)
}

// openOrder starts a claim's file system, and returns the order while FSx is frozen at that.
func (w *world) openOrder() (*corev1.PersistentVolumeClaim, *corev1.ConfigMap) {
	w.t.Helper()
	w.misbehave(fsxserver.Faults{Frozen: true})
	claim := w.addClaim()
	stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: ownNamespace, Name: "fsx-pvc-" + string(claim.UID)}}
	w.eventually("the order names a file system", func() bool {
		return w.refresh(stored) && strings.Contains(stored.Data[orderKey], "fileSystemId")
	})
	return claim, stored
}

// asReleased takes away the proofs that the first release did not write.
func (w *world) asReleased(objects ...client.Object) {
	for _, object := range objects {
		delete(object.GetAnnotations(), stampKey)
	}
	for _, made := range w.api.FileSystems() {
		w.api.Change(made.ID, func(fs *fsxserver.FileSystem) {
			fs.Tags = slices.DeleteFunc(slices.Clone(fs.Tags), func(tag fsxserver.Tag) bool { return tag.Key == deliveredKey })
		})
	}
}

func TestARestoredOrderDeletesNothing(t *testing.T) {
	for _, tt := range []struct {
		name                           string
		retain, released, withResource bool
	}{
		{name: "alone"},
		{name: "under Retain", retain: true},
		{name: "of the first release", released: true},
		{name: "with its resource", withResource: true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			w := newWorld(t)
			if tt.retain {
				w.addClass("", retain)
			} else {
				w.addClass("")
			}
			first := w.start(0)
			claim, stored := w.openOrder()
			w.misbehave(fsxserver.Faults{})
			pv := w.awaitBound(claim)
			first.stop()

			dump := []client.Object{stored}
			if resource := resourceOf(pv); tt.withResource && w.refresh(resource) {
				dump = append(dump, resource)
			}
			if tt.released {
				w.asReleased(stored)
			}
			w.restore(dump...)
			w.forbidDeletion()
			w.start(0)
			w.awaitEvent("ConfigMap Warning Kept", pv.Annotations[annotationID], "restored")
			w.awaitEvent("Warning OrphanedFileSystem", pv.Annotations[annotationID])
			if w.count(&corev1.PersistentVolumeList{}) != 0 {
				t.Error("the restored order has made a volume")
			}
		})
	}
}

// A restore of etcd keeps the order's UID, so only FSx can tell that the file system went into use afterwards.
func TestAnOrderThatIsBehindTheTimesDeletesNothing(t *testing.T) {
	w := newWorld(t)
	w.addClass("")
	first := w.start(0)
	claim := w.addClaim()
	w.awaitBound(claim)
	tags := w.api.FileSystems()[0].Tags
	i := slices.IndexFunc(tags, func(tag fsxserver.Tag) bool { return tag.Key == deliveredKey })
	if i < 0 {
		t.Fatalf("a delivered file system has only the tags %v", tags)
	}

	claim, _ = w.openOrder()
	first.stop()
	id := w.api.FileSystems()[1].ID
	w.api.Change(id, func(fs *fsxserver.FileSystem) {
		fs.Lifecycle = "AVAILABLE"
		fs.Tags = append(slices.Clone(fs.Tags), tags[i])
	})
	w.remove(claim)
	w.forbidDeletion()
	w.start(0)
	w.awaitEvent("ConfigMap Warning Kept", id, deliveredKey)
	w.awaitEvent("Warning OrphanedFileSystem", id)
}

func TestRetainKeepsTheFileSystemOfAClaimThatLeftEarly(t *testing.T) {
	w := newWorld(t)
	w.addClass("", retain)
	w.start(0)
	claim, _ := w.openOrder()
	w.remove(claim)
	w.awaitEvent("ConfigMap")
	w.forbidDeletion()
	w.misbehave(fsxserver.Faults{})
	w.awaitEvent("ConfigMap Warning Kept", "Retain")
	w.awaitEvent("Warning OrphanedFileSystem", w.api.FileSystems()[0].ID)
}

func TestARestoredVolumeDeletesNothingUntilItIsAdopted(t *testing.T) {
	for name, released := range map[string]bool{"stamped": false, "of the first release": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			class := w.addClass(importingClass + "exportBeforeDelete=true")
			first := w.start(0)
			claim := w.addClaim()
			pv := w.awaitBound(claim)
			first.stop()
			if released {
				w.asReleased(pv)
			}
			w.restore(class, pv, claim)
			w.forbidDeletion()
			w.start(0)
			w.eventually("the volume is released", func() bool { return w.refresh(pv) && pv.Status.Phase == corev1.VolumeReleased })
			w.awaitEvent("PersistentVolume Warning NotAdopted", pv.Annotations[annotationID], stampKey+"="+string(pv.UID))

			// It can be used.
			w.patch(pv, `{"spec":{"claimRef":{"uid":%q}}}`, claim.UID)
			w.awaitBound(claim)
			w.eventually("nodes have a resource to mount", func() bool { return w.refresh(resourceOf(pv)) })
			w.resize(claim, "2400Gi")
			if released {
				// It cannot be told from a kept volume that was bound again, and the first release let those grow.
				w.awaitCapacity(claim, "2400Gi")
			} else {
				w.awaitEvent("PersistentVolumeClaim Warning NotAdopted", "does not grow")
				w.wantCalls("UpdateFileSystem", 0)
			}
			w.wantCalls("CreateDataRepositoryTask", 0)

			w.adopt(pv)
			w.awaitCapacity(claim, "2400Gi")
			w.between = func() {}
			w.remove(claim)
			w.awaitNothingLeft()
			w.wantCalls("CreateDataRepositoryTask", 1)
		})
	}
}

func TestAdoptionDoesNotDeleteWhatARestoredClaimAsksFor(t *testing.T) {
	w := newWorld(t)
	w.addClass("")
	first := w.start(0)
	claim := w.addClaim()
	pv := w.awaitBound(claim)
	first.stop()
	w.restore(pv, claim)
	w.adopt(pv)
	w.forbidDeletion()
	w.start(0)
	w.awaitEvent("Warning StillInUse", claim.Name, string(claim.UID))
	w.between = func() {}
	w.remove(claim)
	w.awaitNothingLeft()
}

func TestPruningARestoreLeavesAReportedOrphan(t *testing.T) {
	w := newWorld(t)
	w.addClass("")
	first := w.start(0)
	pv := w.awaitBound(w.addClaim())
	resource := resourceOf(pv)
	w.refresh(resource)
	first.stop()
	w.restore(pv, resource)
	w.forbidDeletion()
	w.start(0)
	w.remove(pv)
	w.eventually("the volume is gone", func() bool { return !w.refresh(pv) })
	w.awaitEvent("Warning OrphanedFileSystem", pv.Annotations[annotationID])
}

// Velero restores the resource but not the volume.
func TestAClaimsResourceHidesAnOrphanOnlyWhileItCanBeUsed(t *testing.T) {
	w := newWorld(t)
	leftBehind := func(name string) *v1.LustreFileSystem {
		id := w.api.Add(fsxserver.FileSystem{Tags: []fsxserver.Tag{{Key: tagCluster, Value: testCluster}, {Key: tagVolume, Value: name}}})
		resource := w.attach(name, v1.FSxSource{FileSystemID: id})
		w.patch(resource, `{"spec":{"onDemand":true,"required":false,"scheduling":"None"}}`)
		return resource
	}
	w.patch(leftBehind("pvc-granted"), `{"spec":{"namespaces":{"default":{"modes":["ReadWriteMany"]}}}}`)
	check(t, w.Create(t.Context(), volumeIn(leftBehind("pvc-with-a-volume").Name, "by-hand")))
	unused := leftBehind("pvc-unused")
	w.start(0)
	w.awaitEvent("Warning OrphanedFileSystem", idOf(unused))
	if events := w.events(); strings.Count(events, "OrphanedFileSystem") != 1 {
		t.Errorf("want one orphan, got:\n%s", events)
	}
}

func TestWhatTheFirstReleaseLeftIsStampedOnlyBesideItsLiveClaim(t *testing.T) {
	w := newWorld(t)
	w.addClass("")
	first := w.start(0)
	live, gone := w.addClaim(), w.addClaim()
	bound, released := w.awaitBound(live), w.awaitBound(gone)
	waiting, stored := w.openOrder()
	first.stop()
	w.asReleased()
	for _, object := range []client.Object{bound, released, stored} {
		w.patch(object, `{"metadata":{"annotations":{%q:null}}}`, stampKey)
	}
	w.remove(gone)

	w.misbehave(fsxserver.Faults{})
	w.forbidDeletion()
	w.start(0)
	w.awaitEvent("PersistentVolume Warning NotAdopted", released.Name)
	for _, pv := range []*corev1.PersistentVolume{bound, w.awaitBound(waiting)} {
		w.eventually(pv.Name+" is stamped", func() bool { return w.refresh(pv) && pv.Annotations[stampKey] == string(pv.UID) })
	}

	w.between = func() {}
	w.remove(live)
	w.remove(waiting)
	w.eventually("two volumes are reclaimed", func() bool { return w.count(&corev1.PersistentVolumeList{}) == 1 })
	if left := w.api.FileSystems(); len(left) != 1 || left[0].ID != released.Annotations[annotationID] {
		t.Fatalf("FSx has %+v; want only the file system of the volume without proof", left)
	}
	w.adopt(released)
	w.awaitNothingLeft()
}

// The first release stored these keys and ignored them. A class that has them is refused now.
func TestAnOrderOfTheFirstReleaseIsNotJudgedByLaterRules(t *testing.T) {
	w := newWorld(t)
	w.addClass("colour=blue")
	first := w.start(0)
	claim, stored := w.openOrder()
	first.stop()
	w.asReleased(stored)
	stored.Data[orderKey] = strings.Replace(stored.Data[orderKey], `"colour"`, `"namespace": "a", "exportBeforeDelete"`, 1)
	check(t, w.Update(t.Context(), stored))
	w.misbehave(fsxserver.Faults{})
	w.start(0)
	w.awaitBound(claim)
	w.wantCreated(1)
}

func TestAKeptVolumeThatIsBoundAgainGrowsAndIsReclaimed(t *testing.T) {
	w := newWorld(t)
	w.addClass(scratchClass, retain)
	w.start(0)
	first := w.addClaim()
	pv := w.awaitBound(first)
	w.remove(first)
	w.eventually("the volume is released", func() bool { return w.refresh(pv) && pv.Status.Phase == corev1.VolumeReleased })
	second := w.addClaim(func(c *corev1.PersistentVolumeClaim) { c.Spec.VolumeName = pv.Name })
	w.forbidDeletion()
	w.patch(pv, `{"spec":{"persistentVolumeReclaimPolicy":"Delete","claimRef":{"name":%q,"uid":%q}}}`, second.Name, second.UID)
	w.awaitBound(second)
	w.resize(second, "2400Gi")
	w.awaitCapacity(second, "2400Gi")
	w.between = func() {}
	w.remove(second)
	w.awaitNothingLeft()
}
