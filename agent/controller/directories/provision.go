package directories

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/controller/lookup"
	"github.com/lustre-agent/lustre-agent/agent/csi/claimdir"
	"github.com/lustre-agent/lustre-agent/agent/csi/volume"
)

// Kubernetes's own annotations. It sets the first once a claim is due, which under WaitForFirstConsumer takes a pod.
const (
	provisionerAnnotation   = "volume.kubernetes.io/storage-provisioner"
	provisionedByAnnotation = "pv.kubernetes.io/provisioned-by"
)

func awaitsVolume(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Annotations[provisionerAnnotation] == v1.DriverName && claim.Spec.StorageClassName != nil &&
		claim.Spec.VolumeName == "" && claim.DeletionTimestamp == nil
}

// provision makes a claim's volume, which is the record of the work that follows.
func (r *reconciler) provision(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	claim, err := lookup.Find[corev1.PersistentVolumeClaim](ctx, r, request.NamespacedName)
	if claim == nil || !awaitsVolume(claim) {
		return reconcile.Result{}, err
	}
	if pv, err := lookup.Find[corev1.PersistentVolume](ctx, r, volumeKey(string(claim.UID))); pv != nil || err != nil {
		// Should that volume be deleted while the claim waits, this makes another.
		return reconcile.Result{RequeueAfter: retryAfter}, err
	}
	sc, err := lookup.Find[storagev1.StorageClass](ctx, r, client.ObjectKey{Name: *claim.Spec.StorageClassName})
	if sc == nil {
		return reconcile.Result{RequeueAfter: retryAfter}, err
	}
	if !makesDirectories(sc) {
		return reconcile.Result{}, nil
	}
	pv, err := r.plan(ctx, claim, sc)
	if err == nil {
		err = client.IgnoreAlreadyExists(r.Create(ctx, pv))
	}
	if err != nil {
		r.events.Event(claim, corev1.EventTypeWarning, "ProvisioningFailed", err.Error())
	}
	return reconcile.Result{RequeueAfter: retryAfter}, nil
}

func (r *reconciler) plan(ctx context.Context, claim *corev1.PersistentVolumeClaim, sc *storagev1.StorageClass) (*corev1.PersistentVolume, error) {
	c, err := parseClass(sc)
	if err != nil {
		return nil, err
	}
	fs, err := r.fileSystem(ctx, c.fileSystem)
	if err != nil {
		return nil, err
	}
	if fs.DeletionTimestamp != nil {
		return nil, fmt.Errorf("the LustreFileSystem %s is being deleted", fs.Name)
	}
	var namespace corev1.Namespace
	if err := r.Get(ctx, client.ObjectKey{Name: claim.Namespace}, &namespace); err != nil {
		return nil, err
	}
	directory, err := c.directoryFor(claim, &namespace, fs)
	if err != nil {
		return nil, err
	}
	// With no node to do the work, a volume could not be cleared away either if the claim were deleted.
	if _, err := r.chooseNode(ctx, fs, directory.Name, 0); err != nil {
		return nil, err
	}
	return newVolume(claim, sc, fs, directory), nil
}

func (r *reconciler) fileSystem(ctx context.Context, name string) (*v1.LustreFileSystem, error) {
	fs, err := lookup.Find[v1.LustreFileSystem](ctx, r, client.ObjectKey{Name: name})
	if fs == nil && err == nil {
		err = fmt.Errorf("there is no LustreFileSystem named %s", name)
	}
	return fs, err
}

func newVolume(claim *corev1.PersistentVolumeClaim, sc *storagev1.StorageClass, fs *v1.LustreFileSystem, directory claimdir.Directory) *corev1.PersistentVolume {
	rec := record{FileSystem: fs.Name, Namespace: claim.Namespace, Claim: claim.Name, Directory: directory}
	// The kubelet goes by the first mode, so ReadOnlyMany is first only if it is alone.
	modes := slices.Clone(claim.Spec.AccessModes)
	slices.Sort(modes)
	slices.Reverse(modes)
	v := volume.Volume{
		FileSystem: fs.Name, Namespace: claim.Namespace, Grant: volume.GrantVolume,
		Subdirectory: rec.path(), ReadOnly: modes[0] == corev1.ReadOnlyMany,
	}
	// No claim can have this name, so nothing binds to the volume until its directory is there.
	pv := v.PersistentVolume(volumePrefix+directory.Name, "(awaiting a directory) "+claim.Name, fs.EffectiveScheduling())
	pv.Annotations = map[string]string{provisionedByAnnotation: v1.DriverName}
	rec.writeTo(pv)
	pv.Finalizers = []string{recordKey}
	pv.Spec.AccessModes = modes
	pv.Spec.Capacity[corev1.ResourceStorage] = *claim.Spec.Resources.Requests.Storage()
	pv.Spec.StorageClassName = sc.Name
	pv.Spec.MountOptions = sc.MountOptions
	if sc.ReclaimPolicy != nil {
		pv.Spec.PersistentVolumeReclaimPolicy = *sc.ReclaimPolicy
	}
	return pv
}
