// Package directories gives each claim of a StorageClass a directory of its own.
//
// The PersistentVolume is made first, unable to bind, and is the only record of the work. A node makes or removes
// the directory as an [errand]. Every step can be repeated, so the controller may die between any two.
package directories

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	events "k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/csi/errand"
)

const (
	// retryAfter is the pause after a refusal or a failure.
	retryAfter = 10 * time.Second
	// errandIndex finds the Nodes that have an annotation for a claim's UID.
	errandIndex = "errands"
)

type reconciler struct {
	client.Client
	// live reads past the cache.
	live   client.Reader
	events events.EventRecorder
}

// Setup adds the controllers to mgr.
func Setup(ctx context.Context, mgr manager.Manager) error {
	// The newer recorder merges events that differ only in their message, which here is the cause.
	r := &reconciler{Client: mgr.GetClient(), live: mgr.GetAPIReader(), events: mgr.GetEventRecorderFor(v1.Group)}
	err := mgr.GetFieldIndexer().IndexField(ctx, &corev1.Node{}, errandIndex, func(node client.Object) []string {
		return errand.Claims(node.GetAnnotations())
	})
	if err != nil {
		return err
	}
	options := controller.Options{MaxConcurrentReconciles: 4}
	err = builder.ControllerManagedBy(mgr).Named("directory-claims").WithOptions(options).
		For(&corev1.PersistentVolumeClaim{}).
		Complete(reconcile.Func(r.provision))
	if err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).Named("directories").WithOptions(options).
		Watches(&corev1.PersistentVolume{}, byUID(func(pv client.Object) []string {
			if _, ours := pv.GetAnnotations()[recordKey]; ours && strings.HasPrefix(pv.GetName(), volumePrefix) {
				return []string{strings.TrimPrefix(pv.GetName(), volumePrefix)}
			}
			return nil
		})).
		Watches(&corev1.PersistentVolumeClaim{}, byUID(func(claim client.Object) []string { return []string{string(claim.GetUID())} })).
		Watches(&corev1.Node{}, byUID(func(node client.Object) []string { return errand.Claims(node.GetAnnotations()) })).
		Complete(reconcile.Func(r.advance))
}

// byUID keys the work on a directory by its claim's UID.
func byUID(uids func(client.Object) []string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
		var requests []reconcile.Request
		for _, uid := range uids(object) {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Name: uid}})
		}
		return requests
	})
}

func volumeKey(uid string) client.ObjectKey { return client.ObjectKey{Name: volumePrefix + uid} }
