package fleet

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/fleet"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/internal/events"
)

// Each event follows the one write of a status that first shows its cause, so a new leader does not repeat it.

// editWarnings returns the events about an edit that a new status is the first to find fault with.
func editWarnings(before, now []metav1.Condition) (warnings []events.Event) {
	for _, kind := range []string{v1.ConditionUpdated, v1.ConditionTunablesApplied} {
		c := meta.FindStatusCondition(now, kind)
		if c == nil || c.Status != metav1.ConditionFalse || c.Reason == string(fleet.Updating) {
			continue
		}
		if !saidBefore(before, c) {
			warnings = append(warnings, events.Warning(c.Reason, "%s", c.Message))
		}
	}
	return warnings
}

// notMistakes are the reasons for which a correct file system is ready on no node, or which are only a node's own.
var notMistakes = []snapshot.Reason{
	snapshot.Mounting, snapshot.Maintenance, snapshot.Removing, snapshot.Upgrading,
	snapshot.WaitingForSource, snapshot.WaitingForConfig, snapshot.WaitingForModules,
	fleet.Deleting, fleet.NotReported, fleet.AgentGone, fleet.NodeRebooted,
}

// readinessWarning returns the event for the start of an outage, or for a file system that works nowhere.
// Otherwise it returns the zero event.
func readinessWarning(before, now v1.FileSystemStatus, hasAgents bool) events.Event {
	ready := meta.FindStatusCondition(now.Conditions, v1.ConditionReady)
	reason := snapshot.Reason(ready.Reason)
	var isNews bool
	switch {
	case reason == fleet.Outage:
		isNews = !fleet.IsOut(before)
	case reason == snapshot.InvalidConfig:
		isNews = !saidBefore(before.Conditions, ready)
	case reason == fleet.NoNodes:
		// Under an unchanged spec, it only means that a pool has been scaled to zero.
		old := meta.FindStatusCondition(before.Conditions, v1.ConditionReady)
		isNews = hasAgents && (old == nil || old.ObservedGeneration != ready.ObservedGeneration)
	case ready.Status == metav1.ConditionFalse && now.NodesReady == 0 && !slices.Contains(notMistakes, reason):
		isNews = before.NodesReady > 0 || !saidBefore(before.Conditions, ready)
	}
	if !isNews {
		return events.Event{}
	}
	return events.Warning(ready.Reason, "%s", ready.Message)
}

// saidBefore reports whether a condition had the same reason for the same version of the spec.
func saidBefore(before []metav1.Condition, c *metav1.Condition) bool {
	old := meta.FindStatusCondition(before, c.Type)
	return old != nil && old.Reason == c.Reason && old.ObservedGeneration == c.ObservedGeneration
}
