package fleet

import (
	"slices"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const (
	// conditionAutoscalable is a warning: a file system has it only while it is False.
	conditionAutoscalable                 = "Autoscalable"
	labelStopsKarpenter   snapshot.Reason = "LabelStopsKarpenter"

	karpenterNodePool = "karpenter.sh/nodepool"
)

// autoscalingWarning returns nil unless the file system's volumes keep Karpenter from launching nodes.
// It names no node, since they come and go, and every node watches the status.
func autoscalingWarning(fs *v1.LustreFileSystem, nodes []Node) *State {
	isKarpenters := func(node Node) bool {
		return node.object.Labels[karpenterNodePool] != "" && fs.Selects(node.object.Labels)
	}
	if fs.EffectiveScheduling() != v1.SchedulingLabel || !slices.ContainsFunc(nodes, isKarpenters) {
		return nil
	}
	return &State{
		Reason:  labelStopsKarpenter,
		Message: "spec.scheduling is Label, and Karpenter launches no node for a pod whose volume needs the agent's label",
		Next:    "set spec.scheduling to None, and list the start-up taint in the NodePool's startupTaints",
	}
}
