package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/fleet"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/internal/events"
)

// statusReconciler keeps the status and the finalizer of every file system.
type statusReconciler struct {
	client  client.Client
	events  *events.Poster
	options Options
	// earliest is when each file system's status may next be written.
	earliest map[types.UID]time.Time
}

func (r *statusReconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var fileSystems v1.LustreFileSystemList
	if err := r.client.List(ctx, &fileSystems); err != nil {
		return reconcile.Result{}, err
	}
	nodes, err := r.nodes(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	var result reconcile.Result
	var failures []error
	earliest := make(map[types.UID]time.Time, len(fileSystems.Items))
	for i := range fileSystems.Items {
		fs := &fileSystems.Items[i]
		wait, err := r.keep(ctx, fs, nodes)
		// After a conflict the watch brings the newer version, and with it another pass.
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			failures = append(failures, fmt.Errorf("file system %s: %w", fs.Name, err))
		}
		for _, wait := range []time.Duration{wait, r.announceHolders(ctx, fs, nodes)} {
			if wait > 0 && (result.RequeueAfter == 0 || wait < result.RequeueAfter) {
				result.RequeueAfter = wait
			}
		}
		earliest[fs.UID] = r.earliest[fs.UID]
	}
	r.earliest = earliest
	if len(failures) > 0 {
		return reconcile.Result{}, errors.Join(failures...)
	}
	return result, nil
}

// nodes returns those that have an agent, be it only a pod that has yet to report.
func (r *statusReconciler) nodes(ctx context.Context) ([]fleet.Node, error) {
	var pods corev1.PodList
	var all corev1.NodeList
	err := errors.Join(
		r.client.List(ctx, &pods, client.InNamespace(r.options.Namespace), client.MatchingLabelsSelector{Selector: agentPods}, client.UnsafeDisableDeepCopy),
		r.client.List(ctx, &all, client.UnsafeDisableDeepCopy),
	)
	if err != nil {
		return nil, err
	}
	hasPod := make(map[string]bool, len(pods.Items))
	for i := range pods.Items {
		hasPod[pods.Items[i].Spec.NodeName] = true
	}
	nodes := make([]fleet.Node, 0, len(all.Items))
	for i := range all.Items {
		if node := &all.Items[i]; hasPod[node.Name] || fleet.HasAgent(node) {
			nodes = append(nodes, fleet.NodeOf(node))
		}
	}
	fleet.SortByName(nodes)
	return nodes, nil
}

// keep brings one file system up to date, or returns how long its status has to wait.
func (r *statusReconciler) keep(ctx context.Context, fs *v1.LustreFileSystem, nodes []fleet.Node) (time.Duration, error) {
	if err := r.keepFinalizer(ctx, fs, nodes); err != nil || len(fs.Finalizers) == 0 {
		return 0, err
	}
	status := fleet.StatusOf(fs, nodes, metav1.Now())
	if equality.Semantic.DeepEqual(status, fs.Status) {
		return 0, nil
	}
	earliest := r.earliest[fs.UID]
	first := meta.FindStatusCondition(fs.Status.Conditions, v1.ConditionReady) == nil
	if first && len(nodes) <= plan.SmallCrowd && !meta.IsStatusConditionTrue(status.Conditions, v1.ConditionReady) {
		// A few nodes mount in seconds. Saying "not yet" first would make `kubectl wait` sit out a whole interval.
		// Many need the count at once, to take turns.
		earliest = fs.CreationTimestamp.Add(r.options.StatusInterval / 3)
	}
	if wait := time.Until(earliest); wait > 0 {
		return min(wait, r.options.StatusInterval), nil
	}

	wasOut := fleet.IsOut(fs.Status)
	if err := r.writeStatus(ctx, fs, status); err != nil {
		return 0, err
	}
	r.earliest[fs.UID] = time.Now().Add(r.options.StatusInterval)
	if fleet.IsOut(status) && !wasOut {
		// Only one write can make this transition, so there is one event even if the leader changes.
		return 0, r.announceOutage(ctx, fs)
	}
	return 0, nil
}

func (r *statusReconciler) keepFinalizer(ctx context.Context, fs *v1.LustreFileSystem, nodes []fleet.Node) error {
	before := fs.DeepCopy()
	changed := false
	if fs.DeletionTimestamp == nil {
		changed = controllerutil.AddFinalizer(fs, fleet.Finalizer)
	} else if len(fleet.Holders(fs, nodes)) == 0 {
		changed = controllerutil.RemoveFinalizer(fs, fleet.Finalizer)
	}
	if !changed {
		return nil
	}
	return r.client.Patch(ctx, fs, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// writeStatus spells the patch out, since a computed one would leave out the counts that start at zero.
func (r *statusReconciler) writeStatus(ctx context.Context, fs *v1.LustreFileSystem, status v1.FileSystemStatus) error {
	var patch struct {
		Metadata struct {
			ResourceVersion string `json:"resourceVersion"`
		} `json:"metadata"`
		Status struct {
			v1.FileSystemStatus
			// This one is sent even when nil, which removes the old list.
			Reasons []v1.ReasonCount `json:"reasons"`
		} `json:"status"`
	}
	patch.Metadata.ResourceVersion = fs.ResourceVersion
	patch.Status.FileSystemStatus, patch.Status.Reasons = status, status.Reasons
	patch.Status.FSx = nil
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	return r.client.Status().Patch(ctx, fs, client.RawPatch(types.MergePatchType, body))
}

func (r *statusReconciler) announceOutage(ctx context.Context, fs *v1.LustreFileSystem) error {
	about := corev1.ObjectReference{APIVersion: v1.APIVersion, Kind: v1.FileSystemKind, Name: fs.Name, UID: fs.UID}
	event := events.Warning(string(fleet.Outage), "%s", meta.FindStatusCondition(fs.Status.Conditions, v1.ConditionReady).Message)
	return retry.OnError(retry.DefaultBackoff, func(error) bool { return true }, func() error {
		return r.events.Send(ctx, about, event)
	})
}

// announceHolders names the nodes that hold up a deletion, and returns when to do so again, or zero.
// It repeats the stored status, so a large fleet that unmounts node by node causes one event in an interval.
func (r *statusReconciler) announceHolders(ctx context.Context, fs *v1.LustreFileSystem, nodes []fleet.Node) time.Duration {
	// Nodes do not begin to unmount while the volumes' finalizer is there, and that has events of its own.
	if fs.DeletionTimestamp == nil || controllerutil.ContainsFinalizer(fs, v1.FinalizerVolumes) || len(fleet.Holders(fs, nodes)) == 0 {
		return 0
	}
	if early := r.options.StatusInterval - time.Since(fs.DeletionTimestamp.Time); early > 0 {
		return early
	}
	if ready := meta.FindStatusCondition(fs.Status.Conditions, v1.ConditionReady); ready != nil && ready.Reason == string(fleet.Deleting) {
		r.events.Post(ctx, fs, events.Warning("WaitingForNodes", "%s", ready.Message))
	}
	return events.RepeatEvery
}
