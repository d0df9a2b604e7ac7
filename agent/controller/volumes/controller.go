// Package volumes keeps a PersistentVolume and its claim for each namespace and mode that a resource lists.
//
// It holds no state: each pass compares the resource with the volumes that bear its label.
package volumes

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/controller/lookup"
	"github.com/lustre-agent/lustre-agent/agent/csi/volume"
	"github.com/lustre-agent/lustre-agent/internal/events"
	"github.com/lustre-agent/lustre-agent/internal/provision"
)

const (
	// keptLabel marks the volumes that this package made. It touches no others.
	keptLabel = v1.Group + "/namespace-volume"
	// podPoll is how often a removal looks at the pods that it waits for. Watching every pod would cost far more.
	podPoll = 5 * time.Second
	// maxRetry bounds the pause after an error, such as a full ResourceQuota, that no watch reports the end of.
	maxRetry = time.Minute
)

type reconciler struct {
	client.Client
	// live reads past the cache.
	live   client.Reader
	events *events.Poster
}

// Setup adds the controller to mgr.
func Setup(mgr manager.Manager) error {
	if err := setupBarred(mgr); err != nil {
		return err
	}
	r := &reconciler{Client: mgr.GetClient(), live: mgr.GetAPIReader(), events: events.NewPoster(mgr.GetClient())}
	return builder.ControllerManagedBy(mgr).Named("volumes").
		WithOptions(controller.Options{
			MaxConcurrentReconciles: 4,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, maxRetry),
		}).
		For(&v1.LustreFileSystem{}).
		Watches(&corev1.PersistentVolume{}, handler.EnqueueRequestsFromMapFunc(byLabel)).
		Watches(&corev1.PersistentVolumeClaim{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, claim client.Object) []reconcile.Request {
			return append(r.listing(ctx, claim.GetNamespace()), byLabel(ctx, claim)...)
		})).
		Watches(&corev1.Namespace{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, namespace client.Object) []reconcile.Request {
			return r.listing(ctx, namespace.GetName())
		})).
		Complete(r)
}

func byLabel(_ context.Context, object client.Object) []reconcile.Request {
	if name := object.GetLabels()[volume.FileSystemLabel]; name != "" {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Name: name}}}
	}
	return nil
}

// listing returns the resources that list a namespace.
func (r *reconciler) listing(ctx context.Context, namespace string) []reconcile.Request {
	var all v1.LustreFileSystemList
	// The cache fails only while the manager starts or stops, and a start visits every resource.
	_ = r.List(ctx, &all, client.UnsafeDisableDeepCopy)
	var requests []reconcile.Request
	for i := range all.Items {
		if _, listed := all.Items[i].Spec.Namespaces[namespace]; listed {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Name: all.Items[i].Name}})
		}
	}
	return requests
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	fs, err := lookup.Find[v1.LustreFileSystem](ctx, r, request.NamespacedName)
	if err != nil {
		return reconcile.Result{}, err
	}
	var volumes corev1.PersistentVolumeList
	if err := r.List(ctx, &volumes, client.MatchingLabels{volume.FileSystemLabel: request.Name}); err != nil {
		return reconcile.Result{}, err
	}
	alive := fs != nil && fs.DeletionTimestamp == nil
	if alive {
		if err := fs.Validate(); err != nil {
			r.warn(ctx, fs, "InvalidConfig", "volumes stay as they are: %v", err)
			return reconcile.Result{RequeueAfter: events.RepeatEvery}, nil
		}
		if len(fs.Spec.Namespaces)+len(volumes.Items) > 0 {
			if err := r.changeFinalizer(ctx, fs, controllerutil.AddFinalizer); err != nil {
				return reconcile.Result{}, err
			}
		}
	}
	waiting, err := r.converge(ctx, fs, volumes.Items)
	deleted := fs != nil && !alive
	if deleted && r.reportDirectories(ctx, fs, volumes.Items) {
		waiting = true
	}
	switch {
	case err != nil:
		if deleted {
			r.warn(ctx, fs, "RemovalFailed", "the deletion waits until its volumes can be removed: %v", err)
		}
		return reconcile.Result{}, err
	case waiting:
		return reconcile.Result{RequeueAfter: podPoll}, nil
	case deleted:
		return r.letGo(ctx, fs)
	case alive || len(volumes.Items) > 0:
		// This renews the events of whatever is still wrong.
		return reconcile.Result{RequeueAfter: events.RepeatEvery}, nil
	}
	return reconcile.Result{}, nil
}

// letGo takes our finalizer off a deleted resource, unless it has a directory that the cache has yet to show.
func (r *reconciler) letGo(ctx context.Context, fs *v1.LustreFileSystem) (reconcile.Result, error) {
	if !controllerutil.ContainsFinalizer(fs, v1.FinalizerVolumes) {
		return reconcile.Result{}, nil
	}
	var volumes corev1.PersistentVolumeList
	if err := r.live.List(ctx, &volumes, client.MatchingLabels{volume.FileSystemLabel: fs.Name}); err != nil {
		return reconcile.Result{}, err
	}
	if r.reportDirectories(ctx, fs, volumes.Items) {
		return reconcile.Result{RequeueAfter: podPoll}, nil
	}
	return reconcile.Result{}, r.changeFinalizer(ctx, fs, controllerutil.RemoveFinalizer)
}

// converge does all that it can: one namespace's trouble does not hold up the next. fs is nil if it has gone.
func (r *reconciler) converge(ctx context.Context, fs *v1.LustreFileSystem, volumes []corev1.PersistentVolume) (waiting bool, err error) {
	grants, err := r.readGrants(ctx, fs)
	if err != nil {
		return false, err
	}
	var problems []error
	users := newPodIndex(r.live)
	for i := range volumes {
		pv := &volumes[i]
		done, err := true, error(nil)
		if pv.Labels[keptLabel] != "true" {
			// A directory that is yet to be removed holds the resource whatever its pods do.
			if fs != nil && fs.DeletionTimestamp != nil && !provision.HasRemovalToCome(pv) {
				done, err = r.isIdle(ctx, fs, pv, users)
			}
		} else if fate := grants.judge(pv); fate == keep {
			err = r.keepClaim(ctx, fs, pv, grants.volumes[pv.Name])
		} else {
			done, err = r.retire(ctx, fs, pv, fate, users)
		}
		delete(grants.volumes, pv.Name)
		waiting = waiting || !done
		problems = append(problems, err)
	}
	for _, missing := range grants.volumes {
		problems = append(problems, r.create(ctx, fs, missing))
	}
	return waiting, errors.Join(problems...)
}

func (r *reconciler) changeFinalizer(ctx context.Context, fs *v1.LustreFileSystem, change func(client.Object, string) bool) error {
	before := fs.DeepCopy()
	if !change(fs, v1.FinalizerVolumes) {
		return nil
	}
	return client.IgnoreNotFound(r.Patch(ctx, fs, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}

func (r *reconciler) warn(ctx context.Context, fs *v1.LustreFileSystem, reason, format string, args ...any) {
	if fs != nil {
		r.events.Post(ctx, fs, events.Warning(reason, format, args...))
	}
}
