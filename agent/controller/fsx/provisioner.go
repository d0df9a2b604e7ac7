package fsx

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/csi/volume"
)

const (
	volumePrefix = "pvc-"
	indexVolume  = "fsx.volumeName"

	// Kubernetes sets this on a claim once no existing volume fits and the binding mode allows a new one.
	annotationProvisioner = "volume.kubernetes.io/storage-provisioner"
	// A class with this parameter makes directories, not file systems.
	parameterFileSystem = "fileSystem"
)

// provisioner takes a claim's file system from creation to deletion. Its key is the volume's name,
// pvc-<claim UID>, whichever object has changed, so no two steps for one file system run at once.
type provisioner struct{ *environment }

func (p provisioner) setup(ctx context.Context, mgr manager.Manager) error {
	err := mgr.GetFieldIndexer().IndexField(ctx, &corev1.PersistentVolumeClaim{}, indexVolume, func(claim client.Object) []string {
		return []string{volumePrefix + string(claim.GetUID())}
	})
	if err != nil {
		return err
	}
	b := builder.ControllerManagedBy(mgr).Named("fsx-provision").WithOptions(p.pace.controllerOptions()).
		Watches(&corev1.PersistentVolumeClaim{}, enqueue(volumeOfClaim)).
		Watches(&corev1.PersistentVolume{}, enqueue(func(pv client.Object) (string, bool) {
			return pv.GetName(), pv.GetAnnotations()[annotationID] != ""
		}))
	if p.cloud != nil {
		// Only the controller changes an order, so it is enough to learn of each once.
		ignoreUpdates := builder.WithPredicates(predicate.Funcs{UpdateFunc: func(event.UpdateEvent) bool { return false }})
		b = b.Watches(&corev1.ConfigMap{}, enqueue(func(stored client.Object) (string, bool) {
			return strings.TrimPrefix(stored.GetName(), orderPrefix), stored.GetLabels()[labelOrder] != ""
		}), ignoreUpdates).Watches(&v1.LustreFileSystem{}, enqueue(func(resource client.Object) (string, bool) {
			return resource.GetName(), strings.HasPrefix(resource.GetName(), volumePrefix)
		}), ignoreUpdates)
	}
	return b.Complete(p)
}

func volumeOfClaim(object client.Object) (string, bool) {
	if claim, ok := object.(*corev1.PersistentVolumeClaim); ok && claim.Spec.VolumeName != "" {
		return claim.Spec.VolumeName, strings.HasPrefix(claim.Spec.VolumeName, volumePrefix)
	}
	return volumePrefix + string(object.GetUID()), object.GetAnnotations()[annotationProvisioner] == volume.Driver
}

func enqueue(volumeOf func(client.Object) (name string, ours bool)) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
		if name, ours := volumeOf(object); ours {
			return []reconcile.Request{{NamespacedName: client.ObjectKey{Name: name}}}
		}
		return nil
	})
}

func (p provisioner) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if pv, err := get[corev1.PersistentVolume](ctx, p.client, "", request.Name); err != nil || (pv != nil && !isOurs(pv)) {
		return reconcile.Result{}, err
	}
	s, err := p.observe(ctx, request.Name)
	if err != nil {
		return reconcile.Result{}, err
	}
	n, err := p.step(ctx, s)
	if failure, ok := errors.AsType[*cloudError](err); ok {
		n = warning(failure.reason, "%s", failure)
		if failure.refused {
			err = nil
		}
	}
	if n.reason != "" {
		post(ctx, p.client, s.subject(), n)
	}
	switch {
	case err != nil || n == note{} || n.final:
		return reconcile.Result{}, err
	case n.warning:
		return reconcile.Result{RequeueAfter: wait.Jitter(p.pace.retry(), 0.1)}, nil
	}
	return reconcile.Result{RequeueAfter: wait.Jitter(p.pace.poll(), 0.1)}, nil
}

// state is what Kubernetes holds about one volume. Any part may be nil.
type state struct {
	pv    *corev1.PersistentVolume
	order *order
	claim *corev1.PersistentVolumeClaim
}

func (p provisioner) observe(ctx context.Context, name string) (s state, err error) {
	// The order is read first, because it goes only after the volume has come.
	if p.cloud != nil {
		if s.order, err = p.loadOrder(ctx, name); err != nil {
			return s, err
		}
	}
	if s.pv, err = get[corev1.PersistentVolume](ctx, p.live, "", name); err != nil {
		return s, err
	}
	var claim *corev1.ObjectReference
	switch {
	case s.pv != nil:
		claim = s.pv.Spec.ClaimRef
	case s.order != nil:
		claim = &s.order.Claim
	default:
		var claims corev1.PersistentVolumeClaimList
		if err := p.client.List(ctx, &claims, client.MatchingFields{indexVolume: name}); err != nil || len(claims.Items) == 0 {
			return s, err
		}
		claim = new(referenceToClaim(&claims.Items[0]))
	}
	if claim != nil {
		s.claim, err = get[corev1.PersistentVolumeClaim](ctx, p.live, claim.Namespace, claim.Name)
		if s.claim != nil && s.claim.UID != claim.UID {
			s.claim = nil
		}
	}
	return s, err
}

// awaitsVolume reports whether the claim still wants a new volume.
func (s state) awaitsVolume() bool {
	return s.claim != nil && s.claim.DeletionTimestamp == nil && s.claim.Spec.VolumeName == "" &&
		s.claim.Annotations[annotationProvisioner] == volume.Driver
}

// subject is the object on which a user would look for events.
func (s state) subject() corev1.ObjectReference {
	switch {
	case s.claim != nil:
		return referenceToClaim(s.claim)
	case s.pv != nil:
		return corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolume", Name: s.pv.Name, UID: s.pv.UID}
	}
	stored := s.order.stored
	return corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: stored.Namespace, Name: stored.Name, UID: stored.UID}
}

func referenceToClaim(claim *corev1.PersistentVolumeClaim) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
}

func (p provisioner) step(ctx context.Context, s state) (note, error) {
	switch {
	case s.pv != nil && isOurs(s.pv):
		return p.maintain(ctx, s)
	case s.pv != nil:
		return note{}, nil
	case s.order != nil:
		return p.fulfil(ctx, s)
	case s.awaitsVolume():
		o, n, err := p.takeOrder(ctx, s.claim, nil)
		if o == nil {
			return n, err
		}
		s.order = o
		return p.fulfil(ctx, s)
	}
	return note{}, nil
}

// takeOrder stores what the claim and its class ask for now, in place of previous if there is one.
// It returns no order, but a note, if they cannot be served.
func (p provisioner) takeOrder(ctx context.Context, claim *corev1.PersistentVolumeClaim, previous *order) (*order, note, error) {
	className, isLegacy := claim.Annotations[corev1.BetaStorageClassAnnotation]
	if !isLegacy {
		className = ptr.Deref(claim.Spec.StorageClassName, "")
	}
	class, err := get[storagev1.StorageClass](ctx, p.client, "", className)
	if err != nil {
		return nil, note{}, err
	}
	if class == nil || class.Provisioner != volume.Driver || hasKey(class.Parameters, parameterFileSystem) {
		// Not ours to comment on, but a class may be deleted and written anew.
		return nil, note{warning: true}, nil
	}
	o, parsed, err := newOrder(claim, class)
	if err == nil {
		err = p.resourceFor(o.volumeName(), "fs-0123456789abcdef0", o.MountOptions).Validate()
	}
	switch {
	case err != nil:
		return nil, warning(reasonInvalidParameters, "%v", err), nil
	case p.cloud == nil:
		return nil, p.noCloud, nil
	case len(parsed.ignored) > 0:
		post(ctx, p.client, o.Claim, warning(reasonIgnoredParameters, "StorageClass %s has parameters that mean nothing: %q", class.Name, parsed.ignored))
	}
	if previous != nil {
		o.Attempt, o.stored = previous.Attempt, previous.stored
	}
	if err := p.saveOrder(ctx, o); err != nil {
		return nil, note{}, err
	}
	return o, note{}, nil
}

func hasKey(m map[string]string, key string) bool {
	_, ok := m[key]
	return ok
}
