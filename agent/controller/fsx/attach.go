package fsx

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/fsx/types"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/kube/report"
)

const conditionAvailable = "FSxAvailable"

// attacher keeps status.fsx of each resource that names a file system by ID. It only reads from AWS.
type attacher struct{ *environment }

func (a attacher) setup(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).Named("fsx-attach").
		For(&v1.LustreFileSystem{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WithOptions(a.pace.controllerOptions()).Complete(a)
}

func (a attacher) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	resource, err := findResource(ctx, a.client, request.Name)
	if err != nil || resource == nil || !needsLookup(resource.Spec.FSx) {
		return reconcile.Result{}, err
	}
	found := a.lookUp(ctx, resource.Spec.FSx.FileSystemID)

	// The call may have taken long, and others write this status too.
	generation := resource.Generation
	if resource, err = findResource(ctx, a.live, request.Name); err != nil || resource == nil || resource.Generation != generation {
		return reconcile.Result{RequeueAfter: a.pace.poll()}, err
	}
	old := resource.DeepCopy()
	found.applyTo(resource)
	if !equality.Semantic.DeepEqual(old.Status, resource.Status) {
		if err := a.client.Status().Patch(ctx, resource, client.MergeFromWithOptions(old, client.MergeFromWithOptimisticLock{})); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
	}

	next := a.pace.retry()
	switch {
	case a.cloud == nil:
		return reconcile.Result{}, nil
	case found.Reason == reasonAvailable:
		next = a.pace.settle()
	case !found.Warning:
		next = a.pace.poll()
	}
	return reconcile.Result{RequeueAfter: wait.Jitter(next, 0.1)}, nil
}

func needsLookup(source *v1.FSxSource) bool {
	return source != nil && source.FileSystemID != "" && (source.DNSName == "" || source.MountName == "")
}

// finding is the outcome of one look-up.
type finding struct {
	note
	available metav1.ConditionStatus
	// status is nil if AWS described no Lustre file system.
	status *v1.FSxStatus
}

func (a attacher) lookUp(ctx context.Context, id string) finding {
	if a.cloud == nil {
		return finding{available: metav1.ConditionUnknown, note: warning(a.noCloud.Reason, "%s, or give spec.fsx.dnsName and spec.fsx.mountName", a.noCloud.Message)}
	}
	fs, err := a.cloud.describe(ctx, id)
	if failure, ok := errors.AsType[*cloudError](err); ok {
		return finding{available: metav1.ConditionUnknown, note: warning(failure.reason, "%s", failure)}
	}
	found := assess(id, a.cloud.region, fs)
	if found.status != nil && len(fs.SubnetIds) > 0 {
		if found.status.AvailabilityZone, err = a.cloud.zones.find(ctx, fs.SubnetIds[0]); err != nil {
			found.Message = report.Clip(fmt.Sprintf("%s; its zone is not known: %v", found.Message, err), maxMessage)
		}
	}
	return found
}

// assess takes a nil fs for one that does not exist.
func assess(id, region string, fs *types.FileSystem) finding {
	f := finding{available: metav1.ConditionFalse}
	switch {
	case fs == nil:
		f.note = warning(reasonNotFound, "there is no file system %s in %s for the controller's account; check the ID, the region and the role", id, region)
		return f
	case fs.LustreConfiguration == nil:
		f.note = warning(reasonNotLustre, "%s is a file system of type %s, not LUSTRE", id, fs.FileSystemType)
		return f
	}
	f.status = &v1.FSxStatus{
		LustreVersion:      aws.ToString(fs.FileSystemTypeVersion),
		Lifecycle:          string(fs.Lifecycle),
		StorageCapacityGiB: aws.ToInt32(fs.StorageCapacity),
	}
	failure := cmp.Or(failureOf(fs), "FSx gives no cause")
	switch fs.Lifecycle {
	case types.FileSystemLifecycleAvailable:
		f.available, f.note = metav1.ConditionTrue, progress(reasonAvailable, "%s is available", id)
		if failureOf(fs) != "" {
			f.note = progress(reasonAvailable, "%s is available, but: %s", id, failure)
		}
	case types.FileSystemLifecycleUpdating:
		f.available, f.note = metav1.ConditionTrue, progress(reasonUpdating, "%s is being updated; clients may stall for some minutes", id)
	case types.FileSystemLifecycleCreating:
		// Its name does not resolve yet, and resolvers would remember that.
		f.note = progress(reasonCreating, "%s is being created", id)
		return f
	case types.FileSystemLifecycleDeleting:
		f.note = progress(reasonDeleting, "%s is being deleted", id)
		return f
	case types.FileSystemLifecycleFailed:
		f.note = warning(reasonFailed, "%s has failed for good: %s", id, failure)
		return f
	default:
		f.note = warning(reasonMisconfigured, "%s is %s: %s", id, fs.Lifecycle, failure)
	}
	f.status.DNSName, f.status.MountName = aws.ToString(fs.DNSName), aws.ToString(fs.LustreConfiguration.MountName)
	return f
}

// applyTo never takes away an address that nodes may have mounted.
func (f finding) applyTo(resource *v1.LustreFileSystem) {
	var status v1.FSxStatus
	if resource.Status.FSx != nil {
		status = *resource.Status.FSx
	}
	if old := status; f.status != nil {
		status = *f.status
		status.DNSName, status.MountName = cmp.Or(status.DNSName, old.DNSName), cmp.Or(status.MountName, old.MountName)
		status.AvailabilityZone = cmp.Or(status.AvailabilityZone, old.AvailabilityZone)
	} else if f.available == metav1.ConditionFalse {
		status.Lifecycle = ""
	}
	status.Message = f.Message
	if f.Reason == reasonAvailable {
		status.Message = ""
	}
	resource.Status.FSx = &status
	meta.SetStatusCondition(&resource.Status.Conditions, metav1.Condition{
		Type: conditionAvailable, Status: f.available, Reason: f.Reason, Message: f.Message, ObservedGeneration: resource.Generation,
	})
}
