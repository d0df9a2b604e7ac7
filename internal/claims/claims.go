// Package claims answers questions about PersistentVolumeClaims as Kubernetes itself does.
// Any other answer would let a tenant show one thing to us and another to the kubelet or to a quota.
package claims

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

// ClassOf returns the name of a claim's StorageClass, or "" if it has none.
// The beta annotation comes before spec.storageClassName, as it does for the binder and for a ResourceQuota.
func ClassOf(claim *corev1.PersistentVolumeClaim) string {
	return storagehelpers.GetPersistentVolumeClaimClass(claim)
}

// GetsDefaultClass reports whether a claim leaves its class open. One that asks for the class "" does not.
func GetsDefaultClass(claim *corev1.PersistentVolumeClaim) bool {
	return !storagehelpers.PersistentVolumeClaimHasClass(claim)
}

// Use is a volume of a pod that leads to a claim in the pod's namespace.
type Use struct {
	// Volume is the volume's name in the pod.
	Volume string
	// Claim is the claim's name. It is empty for an ephemeral volume of a pod whose name is yet to be generated.
	Claim string
	// Template is the claim that Kubernetes makes for an ephemeral volume if none has the name. It is nil for other volumes.
	Template *corev1.PersistentVolumeClaim
}

// OfPod returns every claim that a pod can use.
//
// An ephemeral volume uses the claim named POD-VOLUME, whatever its template says, once the pod owns that claim.
// A tenant can change a claim's owner at any time, so the claim counts whoever owns it now.
func OfPod(pod *corev1.Pod) []Use {
	var uses []Use
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		switch {
		case volume.PersistentVolumeClaim != nil:
			uses = append(uses, Use{Volume: volume.Name, Claim: volume.PersistentVolumeClaim.ClaimName})
		case volume.Ephemeral != nil:
			uses = append(uses, ephemeralUse(pod, volume))
		}
	}
	return uses
}

func ephemeralUse(pod *corev1.Pod, volume *corev1.Volume) Use {
	use := Use{Volume: volume.Name}
	if pod.Name != "" {
		use.Claim = ephemeral.VolumeClaimName(pod, volume)
	}
	if template := volume.Ephemeral.VolumeClaimTemplate; template != nil {
		use.Template = &corev1.PersistentVolumeClaim{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		use.Template.Namespace = pod.Namespace
		use.Template.Name = use.Claim
	}
	return use
}
