package volumes

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/controller/lookup"
	"github.com/lustre-agent/lustre-agent/agent/csi/volume"
)

// create makes the volume. Its claim follows in the pass that the new volume sets off.
func (r *reconciler) create(ctx context.Context, fs *v1.LustreFileSystem, wanted *corev1.PersistentVolume) error {
	claim, err := lookup.Find[corev1.PersistentVolumeClaim](ctx, r, claimKey(wanted))
	if err != nil || r.isTaken(ctx, fs, claim, wanted) {
		return err
	}
	other, err := lookup.Find[corev1.PersistentVolume](ctx, r, client.ObjectKeyFromObject(wanted))
	if err != nil {
		return err
	}
	if other != nil && other.Labels[volume.FileSystemLabel] != fs.Name {
		r.warn(ctx, fs, "NameTaken", "claim %s is not made: the volume %s is somebody else's; delete that", claimKey(wanted), wanted.Name)
		// No watch leads from a stranger's volume to this resource.
		return fmt.Errorf("the volume %s is somebody else's", wanted.Name)
	}
	return r.createObject(ctx, fs, wanted)
}

func (r *reconciler) isTaken(ctx context.Context, fs *v1.LustreFileSystem, claim *corev1.PersistentVolumeClaim, pv *corev1.PersistentVolume) bool {
	if claim == nil || claim.Spec.VolumeName == pv.Name {
		return false
	}
	if claim.Labels[volume.FileSystemLabel] != fs.Name {
		r.warn(ctx, fs, "NameTaken", "claim %s exists and is not this file system's, so it is left alone; delete it, or set another claimName",
			client.ObjectKeyFromObject(claim))
	}
	return true
}

// keepClaim makes a missing claim, and frees the volume from a claim that was deleted.
func (r *reconciler) keepClaim(ctx context.Context, fs *v1.LustreFileSystem, pv, wanted *corev1.PersistentVolume) error {
	claim, err := lookup.Find[corev1.PersistentVolumeClaim](ctx, r, claimKey(wanted))
	if err != nil || claim != nil && reserves(pv, claim) && claim.Spec.VolumeName == pv.Name {
		return err
	}
	// Unbinding on the word of a stale cache would take the volume from a claim that is in use.
	claim, err = lookup.Find[corev1.PersistentVolumeClaim](ctx, r.live, claimKey(wanted))
	if err != nil || r.isTaken(ctx, fs, claim, pv) {
		return err
	}
	if !reserves(pv, claim) {
		before := pv.DeepCopy()
		pv.Spec.ClaimRef = wanted.Spec.ClaimRef.DeepCopy()
		if claim != nil {
			pv.Spec.ClaimRef.UID = claim.UID
		}
		if err := r.Patch(ctx, pv, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
			return err
		}
	}
	if claim != nil {
		return nil
	}
	return r.createObject(ctx, fs, newClaim(wanted))
}

// reserves reports whether pv is bound to claim or can bind to it. A nil claim is the one that is yet to be made.
func reserves(pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	switch ref := pv.Spec.ClaimRef; {
	case ref == nil:
		return false
	case claim == nil:
		return ref.UID == ""
	case ref.UID == "":
		// A claim that has lost its volume takes a new one back only by its UID.
		return claim.Status.Phase != corev1.ClaimLost
	default:
		return ref.UID == claim.UID
	}
}

func newClaim(pv *corev1.PersistentVolume) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pv.Spec.ClaimRef.Namespace, Name: pv.Spec.ClaimRef.Name,
			Labels: map[string]string{volume.FileSystemLabel: pv.Labels[volume.FileSystemLabel]},
		},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: pv.Spec.AccessModes,
			Resources:   corev1.VolumeResourceRequirements{Requests: pv.Spec.Capacity},
			// Left out, this would become the cluster's default class.
			StorageClassName: &pv.Spec.StorageClassName,
			VolumeName:       pv.Name,
		},
	}
}

func (r *reconciler) createObject(ctx context.Context, fs *v1.LustreFileSystem, object client.Object) error {
	err := r.Create(ctx, object)
	if err == nil || apierrors.IsAlreadyExists(err) {
		return nil
	}
	r.warn(ctx, fs, "ClaimNotMade", "%s: %v", client.ObjectKeyFromObject(object), err)
	return err
}
