package claims

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOfPod(t *testing.T) {
	template := &corev1.PersistentVolumeClaimTemplate{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{corev1.BetaStorageClassAnnotation: "lustre"}},
		Spec:       corev1.PersistentVolumeClaimSpec{StorageClassName: new("disk")},
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "scratch"}, Spec: corev1.PodSpec{Volumes: []corev1.Volume{
		{Name: "tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
		{Name: "home", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "home-rwx"},
		}},
		{Name: "rwx", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: template}}},
	}}}

	uses := OfPod(pod)
	if len(uses) != 2 || uses[0] != (Use{Volume: "home", Claim: "home-rwx"}) || uses[1].Claim != "scratch-rwx" {
		t.Fatalf("OfPod = %+v; want the claims home-rwx and scratch-rwx", uses)
	}
	if class := ClassOf(uses[1].Template); class != "lustre" {
		t.Errorf("the template has the class %q; want the annotation's, lustre", class)
	}

	pod.Name = ""
	if name := OfPod(pod)[1].Claim; name != "" {
		t.Errorf("a pod with no name has the ephemeral claim %q; want none", name)
	}
}
