package admission

import (
	"fmt"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Kubernetes gives an ephemeral volume the claim POD-VOLUME if that exists and the pod owns it, whatever the template says.
func (f *fixture) testEphemeralNames(t *testing.T) {
	f.applyVolume(t, "named-lustre", "csi: {driver: lustre-agent.io, volumeHandle: a}")
	f.applyVolume(t, "named-disk", "csi: {driver: ebs.csi.aws.com, volumeHandle: a}")
	f.applyClaim(t, "old-results", "volumeName: named-lustre")
	f.applyClaim(t, "new-results", "storageClassName: directories")
	// The claim of a StatefulSet's last pod may still be there when the next is made.
	must(t, f.admin.Delete(t.Context(), f.applyClaim(t, "db-0-cache", "volumeName: named-disk")))

	const manifest = `spec:
  volumes: [{name: %s, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: disks, ` + claimBasics + `}}}}]
  containers: [{name: a, securityContext: {runAsUser: 7777}}]`
	for _, tt := range []struct {
		pod, volume string
		reaches     bool
	}{
		{"scratch", "rwx", true},
		{"old", "results", true},
		{"new", "results", true},
		{"db-0", "cache", false},
		{"job", "cache", false},
	} {
		pod := parsePod(t, "physics", fmt.Sprintf(manifest, tt.volume))
		pod.Name = tt.pod
		err := f.admin.Create(t.Context(), pod, client.DryRunAll)
		if tt.reaches {
			err = wantRefusal(err, fmt.Sprintf("can reach Lustre (the claim %s-%s)", tt.pod, tt.volume))
		}
		if err != nil {
			t.Errorf("pod %s with the volume %s: %v", tt.pod, tt.volume, err)
		}
	}
}

// Kubernetes puts the beta annotation before spec.storageClassName.
func (f *fixture) testClassByAnnotation(t *testing.T) {
	const annotations = "annotations: {volume.beta.kubernetes.io/storage-class: directories}"
	must(t, f.Apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: annotated, namespace: physics, `+annotations+`},
spec: {storageClassName: disks, `+claimBasics+`}}`))
	for _, volume := range []string{
		"persistentVolumeClaim: {claimName: annotated}",
		"ephemeral: {volumeClaimTemplate: {metadata: {" + annotations + "}, spec: {storageClassName: disks, " + claimBasics + "}}}",
	} {
		_, err := f.try(t, "physics", "spec: {volumes: [{name: v, "+volume+"}], containers: [{name: a, securityContext: {runAsUser: 0}}]}")
		if err := wantRefusal(err, "can reach Lustre"); err != nil {
			t.Errorf("with %s: %v", volume, err)
		}
	}
}

// A pod whose claim was not Lustre's at first is left as it is. It can copy all of the identity but the groups policy.
func (f *fixture) testBindingNeedsStrictGroups(t *testing.T) {
	f.needStrictGroups(t)
	f.applyVolume(t, "groups-lustre", "csi: {driver: lustre-agent.io, volumeHandle: a}")
	claim := f.applyClaim(t, "groups", "storageClassName: disks")
	must(t, f.admin.Create(t.Context(), parsePod(t, "physics", `spec:
  securityContext: {runAsUser: 5001, runAsGroup: 500}
  volumes: [{name: v, persistentVolumeClaim: {claimName: groups}}]
  containers: [{name: a, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]`)))

	claim.Spec.VolumeName = "groups-lustre"
	must(t, f.admin.Update(t.Context(), claim))
	claim.Status.Phase = corev1.ClaimBound
	must(t, wantRefusal(f.admin.Status().Update(t.Context(), claim), "lacks supplementalGroupsPolicy Strict"))
}

// Kubernetes binds the claims of all namespaces one at a time, and waits for the webhook each time.
func (f *fixture) testBindingTimeout(t *testing.T) {
	var configuration registrationv1.ValidatingWebhookConfiguration
	must(t, f.admin.Get(t.Context(), client.ObjectKey{Name: configurationName}, &configuration))
	found := 0
	for _, webhook := range configuration.Webhooks {
		if *webhook.ClientConfig.Service.Path != "/validate-binding" {
			continue
		}
		found++
		if *webhook.TimeoutSeconds > 3 {
			t.Errorf("%s has %d s to answer; want 3 at most", webhook.Name, *webhook.TimeoutSeconds)
		}
	}
	if found == 0 {
		t.Error("no webhook checks bindings")
	}
}
