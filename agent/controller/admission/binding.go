package admission

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// checkBinding keeps a claim from becoming Bound to Lustre while a pod with another identity waits for it.
//
// A pod names a claim, not a volume. Without this check it could be admitted on other storage,
// and its claim then be replaced. The kubelet mounts only a claim that is Bound.
func (w *webhook) checkBinding(ctx context.Context, r review) (admission.Response, error) {
	allowed := admission.Allowed("")
	var claim corev1.PersistentVolumeClaim
	if err := json.Unmarshal(r.Object.Raw, &claim); err != nil {
		return allowed, fmt.Errorf("decode the claim: %w", err)
	}
	if claim.Status.Phase != corev1.ClaimBound || !r.identity.isEnforced() && r.badIdentity == nil {
		return allowed, nil
	}
	if found, err := w.judgeVolume(ctx, w.live, claim.Spec.VolumeName); err != nil || found == isOther {
		return allowed, err
	}
	var pods corev1.PodList
	if err := w.live.List(ctx, &pods, client.InNamespace(r.Namespace)); err != nil {
		return allowed, fmt.Errorf("list the pods of %s: %w", r.Namespace, err)
	}
	for i := range pods.Items {
		pod := &pods.Items[i]
		if !waitsFor(pod, claim.Name) {
			continue
		}
		cause := r.badIdentity
		if violations := r.identity.violations(pod, containersOf(pod)); len(violations) > 0 {
			cause = fmt.Errorf("it does not run as the namespace's identity (%s); delete the pod and create it again", violations[0])
		}
		if cause != nil {
			message := fmt.Sprintf("the claim is not bound to Lustre while pod %s waits for it: %v", pod.Name, cause)
			if r.DryRun == nil || !*r.DryRun {
				// The one refused is Kubernetes's own controller, which tells no one.
				w.events.Eventf(&claim, nil, corev1.EventTypeWarning, "IdentityMismatch", "Bind", "%s", message)
			}
			return admission.Denied(message), nil
		}
	}
	return allowed, nil
}

func waitsFor(pod *corev1.Pod, claim string) bool {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return false
	}
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return claimOf(v) == claim || v.Ephemeral != nil && pod.Name+"-"+v.Name == claim
	})
}
