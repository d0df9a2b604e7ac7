package fsx

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/fsx/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// isShort reports whether a bound claim has less than it asks for, or was left marked as growing.
func isShort(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.Resources.Requests.Storage().Cmp(*claim.Status.Capacity.Storage()) > 0 || slices.ContainsFunc(claim.Status.Conditions, isResizing)
}

func isResizing(c corev1.PersistentVolumeClaimCondition) bool {
	return c.Type == corev1.PersistentVolumeClaimResizing
}

// expand grows the file system. Clients see the new space by themselves, so the nodes have nothing to do.
func (p provisioner) expand(ctx context.Context, pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) (note, error) {
	id := pv.Annotations[annotationID]
	fs, err := p.cloud.describe(ctx, id)
	if err != nil {
		return note{}, err
	}
	if fs == nil {
		return assess(id, p.cloud.region, nil).note, nil
	}
	capacity, wanted := quantityOf(aws.ToInt32(fs.StorageCapacity)), *claim.Spec.Resources.Requests.Storage()
	if capacity.Cmp(wanted) >= 0 {
		oldVolume, oldClaim := pv.DeepCopy(), claim.DeepCopy()
		if !capacity.Equal(*pv.Spec.Capacity.Storage()) {
			pv.Spec.Capacity[corev1.ResourceStorage] = capacity
			if err := p.client.Patch(ctx, pv, client.MergeFrom(oldVolume)); err != nil {
				return note{}, err
			}
		}
		claim.Status.Capacity = pv.Spec.Capacity
		claim.Status.Conditions = slices.DeleteFunc(claim.Status.Conditions, isResizing)
		return progress(reasonResized, "%s has %s", id, &capacity).asFinal(), p.client.Status().Patch(ctx, claim, client.StrategicMergeFrom(oldClaim))
	}

	if shapeOf(fs).deployment == scratch1 {
		return warning(reasonResizeFailed, "%s is a SCRATCH_1 file system, which cannot grow; copy the data to a new claim", id).asFinal(), nil
	}
	target, err := shapeOf(fs).roundUp(wanted)
	if err != nil {
		return warning(reasonResizeFailed, "%v", err).asFinal(), nil
	}
	switch past := growthOf(fs); {
	case past.underWayGiB != 0:
		target = past.underWayGiB
	case time.Since(past.lastFailedAt) < p.pace.settle():
		return warning(reasonResizeFailed, "%s failed to grow, and will be asked again: %s", id, past.lastFailure), nil
	default:
		token := fmt.Sprintf("%s-%d-%d", id, target, past.failures)
		if err := p.cloud.grow(ctx, fs, p.ownerFor(pv.Name), target, token); err != nil {
			return note{}, err
		}
	}
	if !slices.ContainsFunc(claim.Status.Conditions, isResizing) {
		old := claim.DeepCopy()
		claim.Status.Conditions = append(claim.Status.Conditions, corev1.PersistentVolumeClaimCondition{
			Type: corev1.PersistentVolumeClaimResizing, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now(),
		})
		err = p.client.Status().Patch(ctx, claim, client.StrategicMergeFrom(old))
	}
	return progress(reasonResizing, "FSx is growing %s to %d GiB; clients may stall for some minutes", id, target), err
}

// growth sums up a file system's requests for more capacity.
type growth struct {
	underWayGiB  int32
	failures     int
	lastFailedAt time.Time
	lastFailure  string
}

func growthOf(fs *types.FileSystem) (g growth) {
	for _, action := range fs.AdministrativeActions {
		if action.AdministrativeActionType != types.AdministrativeActionTypeFileSystemUpdate || action.TargetFileSystemValues == nil {
			continue
		}
		target := aws.ToInt32(action.TargetFileSystemValues.StorageCapacity)
		switch {
		case target <= aws.ToInt32(fs.StorageCapacity):
		case action.Status == types.StatusFailed:
			g.failures++
			if at := aws.ToTime(action.RequestTime); at.After(g.lastFailedAt) && action.FailureDetails != nil {
				g.lastFailedAt, g.lastFailure = at, aws.ToString(action.FailureDetails.Message)
			}
		case action.Status == types.StatusPending || action.Status == types.StatusInProgress || action.Status == types.StatusUpdatedOptimizing:
			g.underWayGiB = target
		}
	}
	return g
}
