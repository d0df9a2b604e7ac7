package volumes

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/controller/lookup"
	"github.com/lustre-agent/lustre-agent/agent/csi/volume"
	"github.com/lustre-agent/lustre-agent/internal/provision"
)

// barredReconciler keeps [v1.AnnotationBarredNamespaces], which has nodes refuse the namespaces whose UID is no longer enforced.
//
// To delete their claims is not enough. Kubernetes keeps a claim for as long as a pod names it, and a pod that
// names its node needs no scheduler. It is an annotation and not in the status, so that it works with an older CRD.
type barredReconciler struct{ client.Client }

func setupBarred(mgr manager.Manager) error {
	r := barredReconciler{mgr.GetClient()}
	return builder.ControllerManagedBy(mgr).Named("barred-namespaces").
		For(&v1.LustreFileSystem{}).
		Watches(&corev1.PersistentVolume{}, handler.EnqueueRequestsFromMapFunc(byLabel)).
		Watches(&corev1.Namespace{}, handler.EnqueueRequestsFromMapFunc(r.withNamespaceIdentity)).
		Complete(r)
}

func (r barredReconciler) withNamespaceIdentity(ctx context.Context, _ client.Object) []reconcile.Request {
	var all v1.LustreFileSystemList
	// The cache fails only while the manager starts or stops, and a start visits every resource.
	_ = r.List(ctx, &all, client.UnsafeDisableDeepCopy)
	var requests []reconcile.Request
	for i := range all.Items {
		if fs := &all.Items[i]; fs.EffectiveIdentity() == v1.IdentityNamespace {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(fs)})
		}
	}
	return requests
}

func (r barredReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	fs, err := lookup.Find[v1.LustreFileSystem](ctx, r, request.NamespacedName)
	if fs == nil {
		return reconcile.Result{}, err
	}
	barred, err := r.barredNamespaces(ctx, fs)
	list := strings.Join(barred, ",")
	if err != nil || list == fs.Annotations[v1.AnnotationBarredNamespaces] {
		return reconcile.Result{}, err
	}
	before := fs.DeepCopy()
	if list == "" {
		delete(fs.Annotations, v1.AnnotationBarredNamespaces)
	} else {
		metav1.SetMetaDataAnnotation(&fs.ObjectMeta, v1.AnnotationBarredNamespaces, list)
	}
	// Without the lock, removing the last annotation that the cache knows of would remove any newer one too.
	return reconcile.Result{}, client.IgnoreNotFound(r.Patch(ctx, fs, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}

// barredNamespaces judges those that have a volume which the controller made. A hand-written one is its author's decision.
func (r barredReconciler) barredNamespaces(ctx context.Context, fs *v1.LustreFileSystem) ([]string, error) {
	if fs.EffectiveIdentity() != v1.IdentityNamespace {
		return nil, nil
	}
	var volumes corev1.PersistentVolumeList
	if err := r.List(ctx, &volumes, client.MatchingLabels{volume.FileSystemLabel: fs.Name}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	served := map[string]bool{}
	for i := range volumes.Items {
		pv := &volumes.Items[i]
		if v, err := volume.FromPersistentVolume(pv); err == nil && (pv.Labels[keptLabel] == "true" || provision.IsDynamic(pv)) {
			served[v.Namespace] = true
		}
	}
	var barred []string
	for _, name := range slices.Sorted(maps.Keys(served)) {
		namespace, err := lookup.Find[corev1.Namespace](ctx, r, client.ObjectKey{Name: name})
		if err != nil {
			return nil, err
		}
		if namespace == nil || fs.CheckNamespace(name, namespace.Labels, namespace.Annotations) != nil {
			barred = append(barred, name)
		}
	}
	return barred, nil
}
