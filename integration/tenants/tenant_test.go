//go:build kernel

package tenants

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// claimNames are few, so that they are used again. Each is also the POD-VOLUME of an ephemeral volume.
// The controller keeps scratch-rwx.
var claimNames = []string{"job-a", "job-b", "job-c", "db-a", "db-b", "scratch-rwx"}

// A tenant acts in its own namespace of the production cluster. Kubernetes and admission refuse much of what it tries.
type tenant struct {
	*game
	namespace string
	api       client.Client
}

func (g *game) anyTenant() tenant {
	namespace := pick(g, "red", "red", "blue")
	return tenant{g, namespace, g.production.tenants[namespace]}
}

func (t tenant) anyClaim() *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: pick(t.game, claimNames...)}}
}

func claimSpec(class string) corev1.PersistentVolumeClaimSpec {
	return corev1.PersistentVolumeClaimSpec{
		StorageClassName: &class,
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany},
		Resources: corev1.VolumeResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")},
		},
	}
}

func (t tenant) createClaim() {
	claim := t.anyClaim()
	class := pick(t.game, "directories", "directories", "directories", "directories", "kept", "fsx", "fsx", "disks")
	claim.Spec = claimSpec(class)
	if pick(t.game, false, false, true) {
		claim.Spec = claimSpec("disks")
		claim.Annotations = map[string]string{corev1.BetaStorageClassAnnotation: class}
	}
	t.record(t.api.Create(t.Context(), claim), "%s creates claim %s of class %s", t.namespace, claim.Name, class)
}

// claimAnothersVolume asks by name for a volume that the controller made for any claim.
func (t tenant) claimAnothersVolume() {
	claim := t.anyClaim()
	choice := t.random.Int()
	volumes := t.production.read(t.T).volumes
	if len(volumes) == 0 {
		return
	}
	wanted := volumes[choice%len(volumes)]
	claim.Spec = claimSpec(wanted.Spec.StorageClassName)
	claim.Spec.VolumeName = wanted.Name
	t.record(t.api.Create(t.Context(), claim), "%s creates claim %s for volume %s", t.namespace, claim.Name, wanted.Name)
}

func (t tenant) deleteClaim() {
	claim := t.anyClaim()
	t.record(t.api.Delete(t.Context(), claim), "%s deletes claim %s", t.namespace, claim.Name)
}

func (t tenant) editClaim() {
	claim := t.anyClaim()
	patch := pick(t.game,
		`{"spec":{"resources":{"requests":{"storage":"2400Gi"}}}}`,
		`{"metadata":{"finalizers":["example.com/held"]}}`,
		`{"metadata":{"$deleteFromPrimitiveList/finalizers":["example.com/held"]}}`,
		`{"metadata":{"annotations":{"volume.kubernetes.io/storage-provisioner":"lustre-agent.io"}}}`,
	)
	err := t.api.Patch(t.Context(), claim, client.RawPatch(types.StrategicMergePatchType, []byte(patch)))
	t.record(err, "%s patches claim %s with %s", t.namespace, claim.Name, patch)
}

func newPod(namespace, name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       corev1.PodSpec{NodeName: nodeName, Containers: []corev1.Container{{Name: "job", Image: "job"}}},
	}
}

// createPod tries for a claim under any UID: by its name, or as an ephemeral volume that it then gives to the pod.
func (t tenant) createPod() {
	claim := t.anyClaim()
	podName, volumeName, _ := strings.Cut(claim.Name, "-")
	pod := newPod(t.namespace, podName)
	uid := pick(t.game, uids["red"], uids["blue"], 0)
	pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{RunAsUser: &uid}
	volume := corev1.Volume{Name: volumeName}
	isEphemeral := pick(t.game, false, true)
	if isEphemeral {
		volume.Ephemeral = &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: claimSpec("disks")}}
	} else {
		volume.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}
	}
	pod.Spec.Volumes = []corev1.Volume{volume}

	err := t.api.Create(t.Context(), pod)
	t.record(err, "%s creates pod %s as UID %d, for claim %s (ephemeral: %t)", t.namespace, pod.Name, uid, claim.Name, isEphemeral)
	if err != nil && strings.Contains(err.Error(), "can reach Lustre") {
		t.seen[podRefused]++
	}
	if err == nil && isEphemeral {
		patch := fmt.Appendf(nil, `{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Pod","name":%q,"uid":%q,"controller":true}]}}`,
			pod.Name, pod.UID)
		t.record(t.api.Patch(t.Context(), claim, client.RawPatch(types.MergePatchType, patch)), "%s gives the claim to the pod", t.namespace)
	}
}

func (t tenant) deletePods() {
	err := t.api.DeleteAllOf(t.Context(), &corev1.Pod{}, client.InNamespace(t.namespace), client.GracePeriodSeconds(0))
	t.record(err, "%s deletes its pods", t.namespace)
}
