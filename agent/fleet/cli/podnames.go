package cli

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/lustre-agent/lustre-agent/agent/fleet"
)

// maxPodLookups is how many nodes have their pods listed for one overview.
const maxPodLookups = 20

// podNames finds the names of holders that their nodes know only by UID, such as pods with a host path.
type podNames struct {
	cluster *cluster
	// byUID holds an empty name for a pod that was looked for and not found.
	byUID map[string]string
}

// fillIn leaves a holder as it is if its pod has gone, or if the user may not list pods.
func (p podNames) fillIn(ctx context.Context, overview fleet.Overview) {
	lookups := 0
	for _, fs := range overview.FileSystems {
		for _, delay := range fs.Delays {
			for i := range delay.Holders {
				holder := &delay.Holders[i]
				if holder.PodUID == "" {
					continue
				}
				if _, known := p.byUID[holder.PodUID]; !known && lookups < maxPodLookups {
					lookups++
					p.byUID[holder.PodUID] = ""
					p.learn(ctx, delay.Node)
				}
				holder.Pod = p.byUID[holder.PodUID]
			}
		}
	}
}

func (p podNames) learn(ctx context.Context, node string) {
	var pods corev1.PodList
	err := p.cluster.get("pods").Param("fieldSelector", "spec.nodeName="+node).Do(ctx).Into(&pods)
	if err != nil {
		return
	}
	for _, pod := range pods.Items {
		p.byUID[string(pod.UID)] = pod.Namespace + "/" + pod.Name
	}
}
