package provision

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// WantsResize reports whether claim is bound to pv and has less than it asks for, or was left marked as growing.
func WantsResize(pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	if !Refers(pv.Spec.ClaimRef, claim) || claim.Spec.VolumeName != pv.Name || claim.Status.Phase != corev1.ClaimBound {
		return false
	}
	short := claim.Spec.Resources.Requests.Storage().Cmp(*claim.Status.Capacity.Storage()) > 0
	return short || slices.ContainsFunc(claim.Status.Conditions, isResizing)
}

func isResizing(c corev1.PersistentVolumeClaimCondition) bool {
	return c.Type == corev1.PersistentVolumeClaimResizing
}

// MarkResizing shows on a claim that its storage is growing.
func MarkResizing(ctx context.Context, c client.Client, claim *corev1.PersistentVolumeClaim) error {
	if slices.ContainsFunc(claim.Status.Conditions, isResizing) {
		return nil
	}
	before := claim.DeepCopy()
	claim.Status.Conditions = append(claim.Status.Conditions, corev1.PersistentVolumeClaimCondition{
		Type: corev1.PersistentVolumeClaimResizing, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now(),
	})
	return c.Status().Patch(ctx, claim, client.StrategicMergeFrom(before))
}

// FinishResize records the storage's capacity on the volume and then on the claim. The nodes have nothing to do.
// [WantsResize] holds until both are written.
func FinishResize(
	ctx context.Context, c client.Client, pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim, capacity resource.Quantity,
) error {
	if !capacity.Equal(*pv.Spec.Capacity.Storage()) {
		before := pv.DeepCopy()
		pv.Spec.Capacity[corev1.ResourceStorage] = capacity
		if err := c.Patch(ctx, pv, client.MergeFrom(before)); err != nil {
			return err
		}
	}
	before := claim.DeepCopy()
	claim.Status.Capacity = pv.Spec.Capacity
	claim.Status.Conditions = slices.DeleteFunc(claim.Status.Conditions, isResizing)
	return c.Status().Patch(ctx, claim, client.StrategicMergeFrom(before))
}
