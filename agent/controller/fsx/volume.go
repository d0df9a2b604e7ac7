package fsx

import (
	"context"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/csi/volume"
	"github.com/lustre-agent/lustre-agent/agent/mountopt"
)

// The annotations of a PersistentVolume. They are enough to write its LustreFileSystem again.
const (
	annotationID            = "lustre-agent.io/fsx-file-system-id"
	annotationRegion        = "lustre-agent.io/fsx-region"
	annotationMountOptions  = "lustre-agent.io/fsx-mount-options"
	annotationProvisionedBy = "pv.kubernetes.io/provisioned-by"

	// finalizer holds a volume with the Delete policy until its file system is gone.
	finalizer = "lustre-agent.io/fsx"
)

func isOurs(pv *corev1.PersistentVolume) bool {
	return pv.Annotations[annotationID] != "" && pv.Spec.CSI != nil && pv.Spec.CSI.Driver == volume.Driver
}

func idOf(resource *v1.LustreFileSystem) string {
	if resource.Spec.FSx == nil {
		return ""
	}
	return resource.Spec.FSx.FileSystemID
}

// resourceFor keeps one tenant's file system out of every node's readiness and out of scheduling.
func (p provisioner) resourceFor(name, id string, mountOptions []string) *v1.LustreFileSystem {
	return &v1.LustreFileSystem{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1.FileSystemSpec{
			FSx:          &v1.FSxSource{FileSystemID: id},
			MountRoot:    path.Join(p.MountRoot, name),
			MountOptions: mountOptions,
			OnDemand:     true,
			Required:     new(false),
			Scheduling:   v1.SchedulingNone,
		},
	}
}

func (p provisioner) ensureResource(ctx context.Context, pv *corev1.PersistentVolume) error {
	if resource, err := get[v1.LustreFileSystem](ctx, p.live, "", pv.Name); err != nil || resource != nil {
		return err
	}
	return p.client.Create(ctx, p.resourceFor(pv.Name, pv.Annotations[annotationID], mountopt.Split(pv.Annotations[annotationMountOptions])))
}

// deliver hands a finished file system over to a resource and a volume.
func (p provisioner) deliver(ctx context.Context, o *order) (note, error) {
	name := o.volumeName()
	pv := volume.Volume{FileSystem: name, Namespace: o.Claim.Namespace, Grant: volume.GrantVolume, ReadOnly: o.isReadOnly()}.
		PersistentVolume(name, o.Claim.Name, v1.SchedulingNone)
	pv.Finalizers = []string{finalizer}
	pv.Annotations = map[string]string{
		annotationID:            o.FileSystemID,
		annotationRegion:        p.cloud.region,
		annotationMountOptions:  strings.Join(o.MountOptions, ","),
		annotationProvisionedBy: volume.Driver,
	}
	pv.Spec.ClaimRef = &o.Claim
	pv.Spec.AccessModes = o.AccessModes
	pv.Spec.Capacity = corev1.ResourceList{corev1.ResourceStorage: quantityOf(o.CapacityGiB)}
	pv.Spec.StorageClassName = o.Class
	pv.Spec.PersistentVolumeReclaimPolicy = o.ReclaimPolicy

	if err := p.ensureResource(ctx, pv); err != nil {
		return note{}, err
	}
	return note{}, p.client.Create(ctx, pv)
}

// maintain looks after a volume that exists.
func (p provisioner) maintain(ctx context.Context, s state) (note, error) {
	pv, id := s.pv, s.pv.Annotations[annotationID]
	deletes := pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
	claimGone := s.claim == nil && pv.Spec.ClaimRef != nil && pv.Spec.ClaimRef.UID != ""
	reclaim := deletes && claimGone && pv.Status.Phase == corev1.VolumeReleased
	grow := s.claim != nil && s.claim.Status.Phase == corev1.ClaimBound && isShort(s.claim)

	switch region := pv.Annotations[annotationRegion]; {
	case p.cloud == nil && (reclaim || grow):
		return p.noCloud, nil
	case p.cloud == nil:
		return note{}, nil
	case region != p.cloud.region:
		// There it would not be found, and would pass for deleted.
		return warning(reasonNotOwned, "%s is in %s, but the controller is set to %s; it is left as it is", id, region, p.cloud.region), nil
	case s.order != nil:
		post(ctx, p.client, s.order.Claim, progress(reasonProvisioned, "%s is ready as volume %s, with %s", id, pv.Name, pv.Spec.Capacity.Storage()))
		if err := p.removeOrder(ctx, s.order); err != nil {
			return note{}, err
		}
	}
	if reclaim {
		return p.reclaim(ctx, pv)
	}

	// A volume that is deleted while nobody has claimed it is not being reclaimed, and its file system stays.
	unclaimed := s.claim == nil && !claimGone
	if err := p.setFinalizer(ctx, pv, deletes && (pv.DeletionTimestamp == nil || !unclaimed)); err != nil || s.claim == nil {
		return note{}, err
	}
	if err := p.ensureResource(ctx, pv); err != nil || !grow {
		return note{}, err
	}
	return p.expand(ctx, pv, s.claim)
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
