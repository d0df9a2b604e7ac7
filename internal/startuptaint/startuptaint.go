// Package startuptaint says which taints of a Node the agent removes once the node is ready.
package startuptaint

import (
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
)

// Is says whether the taint has one of our two keys. The chart's node policy lists the same ones.
func Is(taint corev1.Taint) bool {
	return taint.Key == v1.TaintNotReady || taint.Key == v1.TaintAutoscalerStartup
}
