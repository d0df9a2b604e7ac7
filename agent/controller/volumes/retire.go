package volumes

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/controller/lookup"
	"github.com/lustre-agent/lustre-agent/internal/events"
	"github.com/lustre-agent/lustre-agent/internal/provision"
)

// retire deletes the claim and then the volume, which is the record that the claim is ours. Neither touches any data.
func (r *reconciler) retire(ctx context.Context, fs *v1.LustreFileSystem, pv *corev1.PersistentVolume, f fate, pods *podIndex) (done bool, err error) {
	claim, err := r.claimOf(ctx, pv)
	if err != nil {
		return false, err
	}
	if claim == nil {
		return true, client.IgnoreNotFound(r.Delete(ctx, pv, client.Preconditions{UID: &pv.UID}))
	}
	if claim.DeletionTimestamp != nil {
		// Kubernetes keeps a claim for finished pods too. They need no mount, so they do not hold up the resource.
		free, err := r.reportUsers(ctx, fs, claim, pods, isScheduled)
		if err != nil {
			return false, err
		}
		if free {
			// Kubernetes is about to let the claim go, unless somebody else keeps it. That may be for ever, and needs no mount.
			return r.reportFinalizers(ctx, fs, claim), nil
		}
		running, err := pods.using(ctx, claim, isUsing)
		return err == nil && len(running) == 0, err
	}
	if holds, waits := holdersOf[f]; waits {
		if free, err := r.reportUsers(ctx, fs, claim, pods, holds); !free {
			return false, err
		}
	}
	return false, client.IgnoreNotFound(r.Delete(ctx, claim, client.Preconditions{UID: &claim.UID}))
}

// holdersOf says which pods put off the deletion of a claim.
var holdersOf = map[fate]func(*corev1.Pod) bool{
	replaceWhenFree:       isScheduled,
	removeWhenIdle:        isUsing,
	removeWhenNoneStarted: hasStarted,
}

// isIdle reports whether no pod uses a volume that somebody else made on the file system.
func (r *reconciler) isIdle(ctx context.Context, fs *v1.LustreFileSystem, pv *corev1.PersistentVolume, pods *podIndex) (bool, error) {
	claim, err := r.claimOf(ctx, pv)
	if err != nil || claim == nil {
		return err == nil, err
	}
	return r.reportUsers(ctx, fs, claim, pods, isUsing)
}

func (r *reconciler) claimOf(ctx context.Context, pv *corev1.PersistentVolume) (*corev1.PersistentVolumeClaim, error) {
	if pv.Spec.ClaimRef == nil || pv.Spec.ClaimRef.Namespace == "" || pv.Spec.ClaimRef.Name == "" {
		return nil, nil
	}
	claim, err := lookup.Find[corev1.PersistentVolumeClaim](ctx, r.live, claimKey(pv))
	if claim == nil || claim.Spec.VolumeName != pv.Name {
		return nil, err
	}
	return claim, nil
}

func (r *reconciler) reportUsers(ctx context.Context, fs *v1.LustreFileSystem, claim *corev1.PersistentVolumeClaim, pods *podIndex, holds func(*corev1.Pod) bool) (idle bool, err error) {
	names, err := pods.using(ctx, claim, holds)
	if err != nil || len(names) == 0 {
		return err == nil, err
	}
	const reason, format = "WaitingForPods", "the removal of claim %s or of its file system waits for the pods %s"
	r.events.Post(ctx, claim, events.Warning(reason, format, claim.Name, events.List(names)))
	r.warn(ctx, fs, reason, format, client.ObjectKeyFromObject(claim), events.List(names))
	return false, nil
}

// claimProtection is the finalizer by which Kubernetes keeps a claim for its pods.
const claimProtection = "kubernetes.io/pvc-protection"

// reportFinalizers reports whether a deleted claim has any but Kubernetes's own, and names them.
func (r *reconciler) reportFinalizers(ctx context.Context, fs *v1.LustreFileSystem, claim *corev1.PersistentVolumeClaim) bool {
	foreign := slices.DeleteFunc(slices.Clone(claim.Finalizers), func(name string) bool { return name == claimProtection })
	if len(foreign) == 0 {
		return false
	}
	const reason, format = "WaitingForFinalizers", "claim %s is deleted, but is kept by the finalizers %s; its volume goes once they are removed"
	key := client.ObjectKeyFromObject(claim)
	r.events.Post(ctx, claim, events.Warning(reason, format, key, events.List(foreign)))
	r.warn(ctx, fs, reason, format, key, events.List(foreign))
	return true
}

// reportDirectories reports whether a deleted resource is still needed to remove directories, and names their claims.
func (r *reconciler) reportDirectories(ctx context.Context, fs *v1.LustreFileSystem, volumes []corev1.PersistentVolume) bool {
	var names []string
	for i := range volumes {
		pv := &volumes[i]
		if !provision.HasRemovalToCome(pv) {
			continue
		}
		if pv.Status.Phase == corev1.VolumeBound && pv.Spec.ClaimRef != nil {
			names = append(names, claimKey(pv).String())
		} else {
			names = append(names, "volume "+pv.Name)
		}
	}
	if len(names) == 0 {
		return false
	}
	r.warn(ctx, fs, provision.ReasonWaitingForClaims,
		"the deletion waits for the directories of these claims to be removed: %s. Delete a claim to delete its data, "+
			"or set its volume's reclaim policy to Retain to keep it. A volume whose claim has gone says in its events what it waits for",
		events.List(names))
	return true
}
