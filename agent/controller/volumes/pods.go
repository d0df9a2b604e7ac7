package volumes

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/lustre-agent/lustre-agent/internal/claims"
)

const podsAtOnce = 500

// podIndex lists a namespace's pods at most once, and lives for one pass.
type podIndex struct {
	live        client.Reader
	byNamespace map[string][]corev1.Pod
}

func newPodIndex(live client.Reader) *podIndex {
	return &podIndex{live: live, byNamespace: map[string][]corev1.Pod{}}
}

// using returns the names of the pods that name claim and for which holds is true.
func (index *podIndex) using(ctx context.Context, claim *corev1.PersistentVolumeClaim, holds func(*corev1.Pod) bool) ([]string, error) {
	pods, listed := index.byNamespace[claim.Namespace]
	for next := ""; !listed; listed = next == "" {
		var page corev1.PodList
		if err := index.live.List(ctx, &page, client.InNamespace(claim.Namespace), client.Limit(podsAtOnce), client.Continue(next)); err != nil {
			return nil, fmt.Errorf("list the pods of %s: %w", claim.Namespace, err)
		}
		pods, next = append(pods, slices.DeleteFunc(page.Items, func(pod corev1.Pod) bool { return !isScheduled(&pod) })...), page.Continue
	}
	index.byNamespace[claim.Namespace] = pods
	var names []string
	for i := range pods {
		if namesClaim(&pods[i], claim.Name) && holds(&pods[i]) {
			names = append(names, pods[i].Name)
		}
	}
	return names, nil
}

func namesClaim(pod *corev1.Pod, claim string) bool {
	return slices.ContainsFunc(claims.OfPod(pod), func(use claims.Use) bool { return use.Claim == claim })
}

func isScheduled(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }

// isUsing reports whether a pod has its volumes or is about to get them.
func isUsing(pod *corev1.Pod) bool {
	return isScheduled(pod) && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

func hasStarted(pod *corev1.Pod) bool {
	if pod.Status.Phase != corev1.PodPending {
		return isUsing(pod)
	}
	return slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses),
		func(container corev1.ContainerStatus) bool { return container.ContainerID != "" })
}
