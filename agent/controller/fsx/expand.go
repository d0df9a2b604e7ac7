package fsx

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/fsx/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/lustre-agent/lustre-agent/internal/provision"
)

// expand grows the file system. Clients see the new space by themselves, so the nodes have nothing to do.
func (p provisioner) expand(ctx context.Context, pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) (note, error) {
	id := pv.Annotations[annotationID]
	if provision.OwnershipOf(pv) == provision.Copied {
		// Growth cannot be undone, and it would stall the clients of the cluster that has the original.
		return warning(provision.ReasonNotAdopted,
			"%s does not grow, because volume %s is a restored or copied one; its events say how to adopt it", id, pv.Name).asFinal(), nil
	}
	fs, err := p.cloud.describe(ctx, id)
	if err != nil {
		return note{}, err
	}
	if fs == nil {
		return assess(id, p.cloud.region, nil).note, nil
	}
	capacity, wanted := quantityOf(aws.ToInt32(fs.StorageCapacity)), *claim.Spec.Resources.Requests.Storage()
	if capacity.Cmp(wanted) >= 0 {
		if err := provision.FinishResize(ctx, p.client, pv, claim, capacity); err != nil {
			return note{}, err
		}
		return progress(reasonResized, "%s has %s", id, &capacity).asFinal(), nil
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
	err = provision.MarkResizing(ctx, p.client, claim)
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
