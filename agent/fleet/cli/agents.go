package cli

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/lustre-agent/lustre-agent/agent/fleet"
)

// agentPods lists the agent's pods. An empty namespace or node means any.
func (c *cluster) agentPods(ctx context.Context, namespace, node string) ([]*corev1.Pod, error) {
	request := c.get("pods").Namespace(namespace).Param("labelSelector", labels.FormatLabels(fleet.AgentPodLabels()))
	if node != "" {
		request.Param("fieldSelector", "spec.nodeName="+node)
	}
	var list corev1.PodList
	if err := request.Do(ctx).Into(&list); err != nil {
		return nil, fmt.Errorf("list the agent's pods: %w", err)
	}
	return pointers(list.Items), nil
}
