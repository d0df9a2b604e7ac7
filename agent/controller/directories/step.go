package directories

import corev1 "k8s.io/api/core/v1"

// step is the next thing to do for a volume.
type step int

const (
	rest step = iota
	makeDirectory
	growDirectory
	reportSize
	deleteVolume
	removeDirectory
	// letGo lets a deleted volume go and keeps its data.
	letGo
)

// nextStep decides from what is stored alone, so a new controller goes on where the last one stopped.
// claim is nil if the one that the directory is named after has gone.
func nextStep(pv *corev1.PersistentVolume, rec record, claim *corev1.PersistentVolumeClaim) step {
	deleted := pv.DeletionTimestamp != nil
	if !rec.isMade() {
		switch {
		case deleted:
			return removeDirectory
		case claim == nil || claim.DeletionTimestamp != nil || claim.Spec.VolumeName != "" && claim.Spec.VolumeName != pv.Name:
			return deleteVolume
		}
		return makeDirectory
	}
	reclaims := pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
	claimed := pv.Spec.ClaimRef != nil && pv.Spec.ClaimRef.UID != ""
	// The phase lags: a volume that was just bound again by hand still says Released.
	released := claimed && pv.Status.Phase == corev1.VolumeReleased && (claim == nil || claim.Spec.VolumeName != pv.Name)
	switch {
	case reclaims && released && deleted:
		return removeDirectory
	case reclaims && released:
		return deleteVolume
	case deleted && (!reclaims || !claimed):
		return letGo
	case claim == nil || claim.Spec.VolumeName != pv.Name || claim.Status.Phase != corev1.ClaimBound:
		return rest
	case claim.Spec.Resources.Requests.Storage().Cmp(*pv.Spec.Capacity.Storage()) > 0:
		return growDirectory
	case claim.Status.Capacity.Storage().Cmp(*pv.Spec.Capacity.Storage()) < 0:
		return reportSize
	}
	return rest
}
