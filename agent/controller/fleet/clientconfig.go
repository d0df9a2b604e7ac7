package fleet

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/fleet"
)

// keepClientConfig brings one client configuration's status up to date, or returns how long that has to wait.
func (r *statusReconciler) keepClientConfig(ctx context.Context, config *v1.LustreClientConfig, nodes []fleet.Node) (time.Duration, error) {
	record := r.recordOf(config)
	storable := !r.clientConfigCRD.lacks("status")
	if !storable {
		config.Status = record.unstored
	}
	status := fleet.ClientConfigStatusOf(config, nodes, metav1.Now())
	if equality.Semantic.DeepEqual(status, config.Status) {
		return 0, nil
	}
	warnings := editWarnings(config.Status.Conditions, status.Conditions)
	if wait := time.Until(record.earliest); wait > 0 && len(warnings) == 0 {
		return wait, nil
	}

	if storable {
		before := config.DeepCopy()
		config.Status = status
		patch := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
		if err := r.client.Status().Patch(ctx, config, patch); err != nil {
			return 0, err
		}
	} else {
		record.unstored = status
	}
	record.earliest = time.Now().Add(r.options.StatusInterval)
	return 0, r.announce(ctx, v1.ClientConfigKind, config, warnings)
}
