package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/controller/lookup"
	"github.com/lustre-agent/lustre-agent/agent/fleet"
)

var (
	upgradeNodes = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "lustre_agent_upgrade_nodes",
		Help: "The nodes of a client configuration with rolling upgrades, by where they stand.",
	}, []string{"client_config", "standing"})
	upgradeHalted = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "lustre_agent_upgrade_halted",
		Help: "1 for a rolling upgrade that has halted, with the node on which it failed.",
	}, []string{"client_config", "node"})
)

// keepClientConfig brings one client configuration's status up to date. It returns when to look again, or zero.
func (r *statusReconciler) keepClientConfig(ctx context.Context, config *v1.LustreClientConfig, all []*v1.LustreClientConfig, nodes []fleet.Node) (time.Duration, error) {
	record := r.recordOf(config)
	storable := !r.clientConfigCRD.lacks("status")
	if !storable {
		config.Status = record.unstored
	}
	nodes, err := r.readAfresh(ctx, nodes, fleet.UnconfirmedTurns(config, all, nodes))
	if err != nil {
		return 0, err
	}
	step := fleet.NextUpgradeStep(config, all, nodes, metav1.Now())
	record.upgrade = step
	var untilWake time.Duration
	if !step.WakeAt.IsZero() {
		untilWake = max(time.Until(step.WakeAt), time.Second)
	}
	status := step.Status
	if equality.Semantic.DeepEqual(status, config.Status) {
		return untilWake, nil
	}
	warnings := editWarnings(config.Status.Conditions, status.Conditions)
	if wait := time.Until(record.earliest); wait > 0 && len(warnings) == 0 {
		return wait, nil
	}

	if storable {
		before := config.DeepCopy()
		config.Status = status
		// The lock is what keeps two controllers, or one with an old copy, from granting the same room twice.
		patch := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
		if err := r.client.Status().Patch(ctx, config, patch); err != nil {
			return 0, err
		}
	} else {
		record.unstored = status
	}
	record.earliest = time.Now().Add(r.options.StatusInterval)
	return untilWake, r.announce(ctx, v1.ClientConfigKind, config, warnings)
}

// readAfresh returns the nodes, with the named ones as the API server has them now.
func (r *statusReconciler) readAfresh(ctx context.Context, nodes []fleet.Node, names []string) ([]fleet.Node, error) {
	if len(names) == 0 {
		return nodes, nil
	}
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n fleet.Node) bool { return slices.Contains(names, n.Name) })
	for _, name := range names {
		node, err := lookup.Find[corev1.Node](ctx, r.live, client.ObjectKey{Name: name})
		if err != nil {
			return nil, err
		}
		if node != nil && fleet.HasAgent(node) {
			nodes = append(nodes, fleet.NodeOf(node))
		}
	}
	fleet.SortByName(nodes)
	return nodes, nil
}

// publishUpgrades replaces the upgrades' metrics.
func (r *statusReconciler) publishUpgrades() {
	upgradeNodes.Reset()
	upgradeHalted.Reset()
	for _, record := range r.records {
		step := record.upgrade
		for standing, names := range step.Nodes {
			upgradeNodes.WithLabelValues(step.ClientConfig, standing).Set(float64(len(names)))
		}
		if status := step.Status.Upgrade; status != nil && status.Halt != nil {
			upgradeHalted.WithLabelValues(step.ClientConfig, status.Halt.Node).Set(1)
		}
	}
}
