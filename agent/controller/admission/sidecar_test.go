package admission

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/yaml"

	"github.com/lustre-agent/lustre-agent/integration/cluster"
)

// testLaterWebhook stands up someone else's webhook, which runs after ours and adds the container in a pod's annotation.
func (f *fixture) testLaterWebhook(t *testing.T) {
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, request admission.Request) admission.Response {
		var pod corev1.Pod
		var sidecar corev1.Container
		if err := json.Unmarshal(request.Object.Raw, &pod); err != nil {
			return admission.Denied(err.Error())
		}
		if err := yaml.Unmarshal([]byte(pod.Annotations["sidecar"]), &sidecar); err != nil {
			return admission.Denied(err.Error())
		}
		var p patch
		push(&p, "/spec/containers", &pod.Spec.Containers, sidecar)
		return admission.Patched("", p...)
	})})
	defer server.Close()
	configuration := &registrationv1.MutatingWebhookConfiguration{}
	must(t, yaml.UnmarshalStrict([]byte(`
metadata: {name: zz-sidecar}
webhooks:
  - name: sidecar.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    objectSelector: {matchLabels: {sidecar: "true"}}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
`), configuration))
	configuration.Webhooks[0].ClientConfig = registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: encodeCertificate(server.Certificate().Raw)}
	must(t, f.admin.Create(t.Context(), configuration))

	const manifest = `
metadata:
  labels: {lustre-agent.io/mount: "true", sidecar: "true"}
  annotations: {lustre-agent.io/file-systems: scratch, sidecar: "{name: proxy, image: proxy%s}"}
spec: {containers: [{name: a}]}`
	cluster.Eventually(t, func() error {
		pod, err := f.try(t, "physics", fmt.Sprintf(manifest, ""))
		must(t, err)
		if len(pod.Spec.Containers) != 2 {
			return fmt.Errorf("the pod has %d containers; want 2", len(pod.Spec.Containers))
		}
		if got, want := mountsOf(pod, containersOf(pod)[1]), "scratch-rwx@/scratch ro=false, SCRATCH=/scratch"; got != want {
			t.Errorf("the sidecar has %q; want %q", got, want)
		}
		return nil
	})
	_, err := f.try(t, "physics", fmt.Sprintf(manifest, ", securityContext: {runAsUser: 1337}"))
	must(t, wantRefusal(err, "container proxy has runAsUser 1337"))
}
