package fsx

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/integration/fsxserver"
)

const (
	exporting = "exportBeforeDelete=true "

	exportKey     = "lustre-agent.io/fsx-export-before-delete"
	exportTaskKey = "lustre-agent.io/fsx-export-task"
)

// write stands for a pod that writes three files.
func (w *world) write(pv *corev1.PersistentVolume) {
	w.api.Change(pv.Annotations[annotationID], func(fs *fsxserver.FileSystem) { fs.Unexported += 3 })
}

func (w *world) wantNoLoss() {
	w.t.Helper()
	if lost := w.api.LostFiles(); lost != 0 {
		w.t.Fatalf("%d files were deleted that S3 does not have; events:\n%s", lost, w.events())
	}
}

// releaseWrittenVolume deletes the claim of a volume whose files are not in S3, while FSx has the faults.
func (w *world) releaseWrittenVolume(class string, faults fsxserver.Faults) *corev1.PersistentVolume {
	w.t.Helper()
	w.addClass(class + exporting)
	w.start(0)
	claim := w.addClaim()
	pv := w.awaitBound(claim)
	w.write(pv)
	w.misbehave(faults)
	w.between = w.wantNoLoss
	w.remove(claim)
	return pv
}

func TestFilesAreExportedAfterTheLastUnmountAndBeforeTheDeletion(t *testing.T) {
	for name, parameters := range map[string]string{"an import path": importingClass, "automatic export": linkedClass} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			class := w.addClass(parameters + exporting)
			w.start(0)
			claim := w.addClaim()
			pv := w.awaitBound(claim)
			w.remove(class)
			w.between = w.wantNoLoss
			node := w.addNode("busy", pv, "")
			w.remove(claim)
			w.awaitEvent("WaitingForUnmount")
			w.letItThink()
			w.write(pv)
			w.remove(node)

			w.awaitNothingLeft()
			w.awaitEvent("PersistentVolume Normal Exporting", "s3://example-training-data/")
			w.awaitEvent("PersistentVolume Normal Exported", "3 files")
			w.wantCalls("CreateDataRepositoryTask", 1)
			for _, link := range w.api.Associations() {
				if !slices.Equal(link.S3.AutoImportPolicy.Events, []string{"NEW", "CHANGED"}) {
					t.Errorf("automatic import was changed to %v", link.S3.AutoImportPolicy.Events)
				}
			}
		})
	}
}

func TestAFailedExportStopsTheDeletion(t *testing.T) {
	failing := fsxserver.Faults{ExportEnds: "FAILED"}
	t.Run("until it is tried again", func(t *testing.T) {
		w := newWorld(t)
		pv := w.releaseWrittenVolume(importingClass, failing)
		w.awaitEvent("PersistentVolume Warning ExportFailed", fsxserver.FailureMessage, "3 of 3 files", exportTaskKey, exportKey+"=false")
		w.letItThink()
		w.wantCalls("CreateDataRepositoryTask", 1)
		w.misbehave(fsxserver.Faults{})
		w.patch(pv, `{"metadata":{"annotations":{%q:null}}}`, exportTaskKey)
		w.awaitNothingLeft()
	})
	t.Run("until the data is given up", func(t *testing.T) {
		w := newWorld(t)
		pv := w.releaseWrittenVolume(importingClass, fsxserver.Faults{ExportEnds: "CANCELED"})
		w.awaitEvent("Warning ExportFailed", "CANCELED")
		w.patch(pv, `{"metadata":{"annotations":{%q:"flase"}}}`, exportKey)
		w.letItThink()
		w.wantCalls("DeleteFileSystem", 0)
		w.between = func() {}
		w.patch(pv, `{"metadata":{"annotations":{%q:"false"}}}`, exportKey)
		w.awaitNothingLeft()
	})
	t.Run("until the volume is retained", func(t *testing.T) {
		w := newWorld(t)
		pv := w.releaseWrittenVolume(importingClass, failing)
		w.awaitEvent("Warning ExportFailed")
		w.patch(pv, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
		w.remove(pv)
		w.awaitEvent("Warning OrphanedFileSystem", pv.Annotations[annotationID])
	})
	t.Run("when the link is broken", func(t *testing.T) {
		w := newWorld(t)
		w.releaseWrittenVolume(linkedClass, fsxserver.Faults{AssociationEnds: "MISCONFIGURED"})
		w.awaitEvent("Warning ExportFailed", "MISCONFIGURED", exportKey+"=false")
		w.misbehave(fsxserver.Faults{})
		w.awaitNothingLeft()
	})
	t.Run("when the link covers only a directory", func(t *testing.T) {
		w := newWorld(t)
		w.releaseWrittenVolume(linkedClass, fsxserver.Faults{Denied: "fsx:DescribeDataRepositoryAssociations"})
		w.awaitEvent("Warning ExportFailed", "may not call fsx:DescribeDataRepositoryAssociations")
		w.api.ChangeAssociation(w.api.Associations()[0].ID, func(a *fsxserver.Association) { a.FileSystemPath = "/input" })
		w.misbehave(fsxserver.Faults{})
		w.awaitEvent("Warning ExportFailed", "root is not linked")
	})
}

func TestAnExportDoesNotCountForLaterWrites(t *testing.T) {
	// Each of these gives the file system back to users, and returns what takes it from them again.
	for name, reopen := range map[string]func(*world, *corev1.PersistentVolume) func(){
		"attached by ID": func(w *world, pv *corev1.PersistentVolume) func() {
			resource := w.attach("rescue", v1.FSxSource{FileSystemID: pv.Annotations[annotationID]})
			return func() { w.remove(resource) }
		},
		"retained": func(w *world, pv *corev1.PersistentVolume) func() {
			w.patch(pv, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
			return func() { w.patch(pv, `{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			pv := w.releaseWrittenVolume(importingClass, fsxserver.Faults{Frozen: true})
			hasTask := func() bool {
				fresh := &corev1.PersistentVolume{}
				fresh.Name = pv.Name
				return w.refresh(fresh) && fresh.Annotations[exportTaskKey] != ""
			}
			w.eventually("the export has begun", func() bool { return hasTask() || w.api.Calls("DeleteFileSystem") > 0 })
			closeAgain := reopen(w, pv)
			w.eventually("that export is forgotten", func() bool { return !hasTask() })
			w.write(pv)
			closeAgain()
			w.misbehave(fsxserver.Faults{})
			w.awaitNothingLeft()
		})
	}
}

// Nobody knows what was written while no controller was looking.
func TestAnOldExportIsRepeated(t *testing.T) {
	w := newWorld(t)
	pv := w.releaseWrittenVolume(importingClass, fsxserver.Faults{Denied: "fsx:DeleteFileSystem"})
	w.awaitEvent("Normal Exported")
	w.write(pv)
	before := len(w.api.Exports())
	w.eventually("there is another export", func() bool { return len(w.api.Exports()) > before })
	w.misbehave(fsxserver.Faults{})
	w.awaitNothingLeft()
}

func TestExportNeedsALink(t *testing.T) {
	w := newWorld(t)
	w.addClass(exporting)
	w.start(0)
	w.addClaim()
	w.between = func() { w.wantNoFileSystem() }
	w.awaitEvent("Warning InvalidParameters", "exportBeforeDelete needs s3ImportPath")
}
