package fsx

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/lustre-agent/lustre-agent/internal/events"
	"github.com/lustre-agent/lustre-agent/internal/provision"
)

// finalizer holds a volume with the Delete policy until its file system is gone.
const finalizer = "lustre-agent.io/fsx"

// maintain looks after a volume that exists.
func (p provisioner) maintain(ctx context.Context, s state) (note, error) {
	if err := p.takeOver(ctx, s); err != nil {
		return note{}, err
	}
	verdict := provision.Judge(s.pv, s.namesake)
	if err := p.setFinalizer(ctx, s.pv, s.needsFinalizer()); err != nil {
		return note{}, err
	}
	if verdict == provision.Reclaim {
		return p.reclaim(ctx, s.pv)
	}
	if err := p.forgetProgress(ctx, s.pv); err != nil {
		return note{}, err
	}
	p.events.Post(ctx, s.pv, s.whyNotDeleted(verdict))
	return p.serve(ctx, s)
}

// takeOver stamps a volume that can be shown to be the original, and then removes its order.
func (p provisioner) takeOver(ctx context.Context, s state) error {
	pv, o := s.pv, s.order
	id := pv.Annotations[annotationID]
	// The original order vouches for a volume whose stamp was lost in a crash, even if the claim has gone since.
	vouchedFor := o != nil && o.isOwned() && o.FileSystemID == id && provision.OwnershipOf(pv) == provision.Unstamped
	if vouchedFor || provision.Judge(pv, s.namesake) == provision.NeedsStamp {
		if err := provision.Stamp(ctx, p.client, pv); err != nil {
			return err
		}
	}
	if o == nil {
		return nil
	}
	if provision.OwnershipOf(pv) == provision.Owned {
		p.events.PostTo(ctx, o.Claim, events.Normal(reasonProvisioned,
			"%s is ready as volume %s, with %s", id, pv.Name, pv.Spec.Capacity.Storage()))
	}
	return p.removeOrder(ctx, o)
}

// needsFinalizer reports whether the volume's file system may yet have to be deleted.
func (s state) needsFinalizer() bool {
	switch {
	case s.pv.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete:
		return false
	case s.pv.DeletionTimestamp == nil || s.claim != nil:
		return true
	}
	// A volume that is deleted while nobody has claimed it, or before it is adopted, leaves its file system behind.
	wasClaimed := s.pv.Spec.ClaimRef != nil && s.pv.Spec.ClaimRef.UID != ""
	return wasClaimed && provision.OwnershipOf(s.pv) == provision.Owned
}

func (p provisioner) setFinalizer(ctx context.Context, pv *corev1.PersistentVolume, wanted bool) error {
	old := pv.DeepCopy()
	switch {
	case wanted && pv.DeletionTimestamp == nil && controllerutil.AddFinalizer(pv, finalizer):
	case !wanted && controllerutil.RemoveFinalizer(pv, finalizer):
	default:
		return nil
	}
	return client.IgnoreNotFound(p.client.Patch(ctx, pv, client.MergeFromWithOptions(old, client.MergeFromWithOptimisticLock{})))
}

// whyNotDeleted returns the event for a volume whose file system somebody may expect to go. Most volumes have none.
func (s state) whyNotDeleted(verdict provision.Verdict) events.Event {
	data := "file system " + s.pv.Annotations[annotationID]
	switch {
	case verdict == provision.Unproven:
		return provision.NotAdopted(s.pv, data)
	case verdict == provision.Awaited:
		return provision.StillAwaited(s.namesake, data)
	case s.pv.DeletionTimestamp != nil && s.claim != nil && s.needsFinalizer():
		return events.Warning(reasonStillInUse, "the volume and %s are deleted once claim %s/%s has gone. %s",
			data, s.claim.Namespace, s.claim.Name, wayOutByRetain)
	}
	return events.Event{}
}

// serve gives a volume's claim what it needs: a resource for the nodes to mount, and the size that it asks for.
func (p provisioner) serve(ctx context.Context, s state) (note, error) {
	grow := provision.WantsResize(s.pv, s.claim)
	if p.cloud == nil && !grow {
		return note{}, nil
	}
	if n := p.outOfReach(s.pv); n.Reason != "" || s.claim == nil {
		return n, nil
	}
	if err := p.ensureResource(ctx, s.pv); err != nil || !grow {
		return note{}, err
	}
	return p.expand(ctx, s.pv, s.claim)
}

// outOfReach returns no note if AWS can be asked about a volume's file system.
func (p provisioner) outOfReach(pv *corev1.PersistentVolume) note {
	switch region := pv.Annotations[annotationRegion]; {
	case p.cloud == nil:
		return p.noCloud
	case region != p.cloud.region:
		// There it would not be found, and would pass for deleted.
		return warning(reasonNotOwned, "%s is in %s, but the controller is set to %s; it is left as it is",
			pv.Annotations[annotationID], region, p.cloud.region)
	}
	return note{}
}
