package directories

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/lustre-agent/lustre-agent/agent/controller/lookup"
	"github.com/lustre-agent/lustre-agent/agent/csi/claimdir"
	"github.com/lustre-agent/lustre-agent/agent/csi/errand"
)

// job is a directory's volume, with what is to be done next.
type job struct {
	step   step
	pv     *corev1.PersistentVolume
	record record
	// claim is nil if it has gone.
	claim *corev1.PersistentVolumeClaim
}

// advance takes one step for the directory of the claim whose UID is the request's name.
func (r *reconciler) advance(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	j, err := r.readJob(ctx, r, request.Name)
	if err == nil && j.step != rest {
		// Data is at stake, so nothing is done on the cache's word.
		j, err = r.readJob(ctx, r.live, request.Name)
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	switch j.step {
	case makeDirectory:
		return r.delegate(ctx, j, errand.Make, "ProvisioningFailed", r.handOver)
	case growDirectory:
		j.record.Directory.Bytes = j.claim.Spec.Resources.Requests.Storage().Value()
		return r.delegate(ctx, j, errand.Make, "VolumeResizeFailed", r.handOver)
	case removeDirectory:
		return r.delegate(ctx, j, errand.Remove, "VolumeFailedDelete", r.letGo)
	case letGo:
		err = r.letGo(ctx, j, claimdir.Made{})
	case reportSize:
		before := j.claim.DeepCopy()
		j.claim.Status.Capacity = j.pv.Spec.Capacity
		err = r.Status().Patch(ctx, j.claim, client.MergeFrom(before))
	case deleteVolume:
		err = r.Delete(ctx, j.pv, client.Preconditions{ResourceVersion: &j.pv.ResourceVersion})
	case rest:
		err = r.withdrawAll(ctx, request.Name)
	}
	return reconcile.Result{}, client.IgnoreNotFound(err)
}

func (r *reconciler) readJob(ctx context.Context, from client.Reader, uid string) (job, error) {
	pv, err := lookup.Find[corev1.PersistentVolume](ctx, from, volumeKey(uid))
	if pv == nil || !controllerutil.ContainsFinalizer(pv, recordKey) {
		return job{}, err
	}
	j := job{pv: pv}
	if j.record, err = readRecord(pv); err != nil {
		r.events.Eventf(pv, corev1.EventTypeWarning, "InvalidRecord", "the directory is left alone: %v", err)
		return job{}, nil
	}
	// Once it is made the volume belongs to whichever claim it is bound to: an administrator may have bound another.
	key, claimUID := client.ObjectKey{Namespace: j.record.Namespace, Name: j.record.Claim}, types.UID(uid)
	if ref := pv.Spec.ClaimRef; j.record.isMade() && ref != nil && ref.UID != "" {
		key, claimUID = client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, ref.UID
	}
	if j.claim, err = lookup.Find[corev1.PersistentVolumeClaim](ctx, from, key); err != nil {
		return job{}, err
	}
	if j.claim != nil && j.claim.UID != claimUID {
		j.claim = nil
	}
	j.step = nextStep(pv, j.record, j.claim)
	return j, nil
}

// delegate has a node do the work, and calls then once it is done.
func (r *reconciler) delegate(ctx context.Context, j job, action errand.Action, failure string, then func(context.Context, job, claimdir.Made) error) (reconcile.Result, error) {
	made, err := r.dispatch(ctx, j.record.work(action))
	if made != nil {
		return reconcile.Result{}, then(ctx, j, *made)
	}
	if err != nil {
		var subject client.Object = j.pv
		if action == errand.Make {
			subject = j.claim
		}
		r.events.Event(subject, corev1.EventTypeWarning, failure, err.Error())
	}
	return reconcile.Result{RequeueAfter: retryAfter}, nil
}

// handOver records a directory that was made or grown, and lets the claim bind.
func (r *reconciler) handOver(ctx context.Context, j job, made claimdir.Made) error {
	before, reason := j.pv.DeepCopy(), "ProvisioningSucceeded"
	if j.record.isMade() {
		reason = "VolumeResizeSuccessful"
	}
	j.record.Directory.Inode, j.record.NoQuota = made.Inode, made.NoQuota
	j.record.writeTo(j.pv)
	j.pv.Spec.ClaimRef = &corev1.ObjectReference{
		APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: j.claim.Namespace, Name: j.claim.Name, UID: j.claim.UID,
	}
	if size := j.claim.Spec.Resources.Requests.Storage(); size.Value() == j.record.Directory.Bytes {
		j.pv.Spec.Capacity[corev1.ResourceStorage] = *size
	}
	if err := r.Patch(ctx, j.pv, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return err
	}
	r.events.Eventf(j.claim, corev1.EventTypeNormal, reason, "directory %s of file system %s, for %s", j.record.path(), j.record.FileSystem, j.pv.Spec.Capacity.Storage())
	if made.NoQuota != "" {
		r.events.Eventf(j.claim, corev1.EventTypeWarning, "SizeNotEnforced", "the server does not enforce the size: %s", made.NoQuota)
	}
	return nil
}

func (r *reconciler) letGo(ctx context.Context, j job, _ claimdir.Made) error {
	before := j.pv.DeepCopy()
	controllerutil.RemoveFinalizer(j.pv, recordKey)
	return client.IgnoreNotFound(r.Patch(ctx, j.pv, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}
