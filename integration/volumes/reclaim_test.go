//go:build kernel

package volumes

import (
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/csi/volume"
)

const sourceAnnotation = "lustre-agent.io/directory-source"

func TestReclaiming(t *testing.T) {
	inParallel(t, map[string]func(rig){
		"a shared directory stays":                aSharedDirectoryStays,
		"another resource keeps a directory":      anotherResourceKeepsADirectory,
		"a resource waits for its claims":         aResourceWaitsForItsClaims,
		"Retain lets a resource go":               retainLetsAResourceGo,
		"a name that is used again":               aNameThatIsUsedAgainRemovesNothing,
		"a missing parent is an error":            aMissingParentIsAnError,
		"Retain frees a volume that is unmade":    retainFreesAVolumeThatIsUnmade,
		"Retain frees a volume with no record":    retainFreesAVolumeWithNoRecord,
		"a deleted volume says what it waits for": aDeletedVolumeSaysWhatItWaitsFor,
	})
}

func aSharedDirectoryStays(r rig) {
	s := r.newSite("sharing", map[string]string{})
	s.startNode()
	claim, pv, dir := s.provision("lent")
	fs := fileSystem(s.name, nil)
	s.create(namespace("borrower"))
	s.edit(fs, func() { fs.Spec.Namespaces = access{"borrower": {Subdirectory: "claims/" + string(claim.UID)}} })
	_, borrowed := s.awaitBound("borrower", "sharing-rwx")
	s.delete(claim)
	s.awaitEvent(pv.Name, "StillInUse")
	s.awaitEvent(pv.Name, borrowed.Name)
	s.wantData(dir)

	s.edit(fs, func() { fs.Spec.Namespaces = access{"borrower": {Subdirectory: "claims"}} })
	s.awaitGone(pv)
}

func anotherResourceKeepsADirectory(r rig) {
	s := r.newSite("aliased", map[string]string{})
	s.startNode()
	claim, pv, dir := s.provision("inner")
	below := fileSystem("alias-below", nil)
	below.Spec.Source += "/claims/" + string(claim.UID) + "/results"
	above := fileSystem("alias-above", nil)
	above.Spec.Source += "/claims"
	through := volume.Volume{FileSystem: above.Name, Namespace: s.name, Grant: volume.GrantVolume, Subdirectory: string(claim.UID)}.
		PersistentVolume("through-alias", "unused", v1.SchedulingNone)
	s.create(below, above, through)
	s.delete(claim)
	s.awaitEvent(pv.Name, "LustreFileSystem alias-below, volume through-alias")
	s.wantData(dir)

	s.delete(below)
	s.delete(through)
	s.awaitNothingLeft()
}

func aResourceWaitsForItsClaims(r rig) {
	s := r.newSite("pruned", map[string]string{})
	s.startNode()
	one, _, dir := s.provision("one")
	two, _, _ := s.provision("two")
	fs := fileSystem(s.name, nil)
	s.delete(fs)
	s.awaitEvent(s.name, "WaitingForClaims")
	s.awaitEvent(s.name, "pruned/one, pruned/two")
	s.wantUntouched(one)
	s.wantData(dir)

	s.delete(one)
	s.delete(two)
	s.awaitGone(fs)
	s.awaitNothingLeft()
}

// deleteResource takes the resource from under a claim, by the way out that its event gives.
func (s site) deleteResource(pv *corev1.PersistentVolume) {
	s.Helper()
	fs := fileSystem(s.name, nil)
	s.retain(pv)
	s.delete(fs)
	s.awaitGone(fs)
}

func retainLetsAResourceGo(r rig) {
	s := r.newSite("replaced", map[string]string{})
	s.startNode()
	claim, pv, dir := s.provision("lasting")
	s.deleteResource(pv)
	s.wantUntouched(claim)
	s.wantData(dir)

	// A new resource for the same file system takes over.
	s.create(fileSystem(s.name, nil))
	s.setPolicy(pv, corev1.PersistentVolumeReclaimDelete)
	s.delete(claim)
	s.awaitNothingLeft()
}

func aNameThatIsUsedAgainRemovesNothing(r rig) {
	s := r.newSite("reused", map[string]string{})
	s.startNode()
	claim, pv, dir := s.provision("earlier")
	s.deleteResource(pv)
	other := fileSystem(s.name, nil)
	other.Spec.Source = "10.0.0.2@tcp:/testfs"
	s.create(other)
	s.setPolicy(pv, corev1.PersistentVolumeReclaimDelete)
	s.delete(claim)
	s.awaitEvent(pv.Name, "was made on 10.0.0.1@tcp:/testfs, but LustreFileSystem reused is now 10.0.0.2@tcp:/testfs")
	s.wantData(dir)

	// The administrator knows that only the server's address has changed.
	s.edit(pv, func() { delete(pv.Annotations, sourceAnnotation) })
	s.awaitNothingLeft()
}

func aMissingParentIsAnError(r rig) {
	s := r.newSite("moved", map[string]string{})
	s.startNode()
	claim, pv, dir := s.provision("displaced")
	parent := filepath.Dir(dir)
	s.must(os.Rename(parent, parent+".old"))
	s.delete(claim)
	s.awaitEvent(pv.Name, "the parent of the claim's directory is missing")
	s.must(os.Rename(parent+".old", parent))
	s.awaitNothingLeft()
}

func retainFreesAVolumeThatIsUnmade(r rig) {
	s := r.newSite("unmade", map[string]string{})
	node := s.addNode(s.name)
	claim := s.claim("hopeless")
	s.awaitErrand(node, claim)
	s.delete(node)
	s.delete(claim)
	pv := volumeFor(claim)
	s.awaitEvent(pv.Name, "VolumeFailedDelete")
	s.retain(pv)
	s.awaitGone(pv)
	s.awaitEvent(pv.Name, "DirectoryKept")
}

func retainFreesAVolumeWithNoRecord(r rig) {
	s := r.newSite("damaged", map[string]string{})
	s.startNode()
	claim, pv, dir := s.provision("garbled")
	s.edit(pv, func() { pv.Annotations["lustre-agent.io/directory"] = "{" })
	s.delete(claim)
	s.delete(pv)
	s.awaitEvent(pv.Name, "InvalidRecord")
	s.retain(pv)
	s.awaitGone(pv)
	s.wantData(dir)
}

func aDeletedVolumeSaysWhatItWaitsFor(r rig) {
	s := r.newSite("bound", map[string]string{})
	s.startNode()
	_, pv, dir := s.provision("holder")
	s.delete(pv)
	s.awaitEvent(pv.Name, "WaitingForClaims: the volume and its directory are deleted once claim bound/holder has gone")
	s.retain(pv)
	s.await(pv, "our finalizer gone", func() bool { return !controllerutil.ContainsFinalizer(pv, "lustre-agent.io/directory") })
	s.wantData(dir)
}
