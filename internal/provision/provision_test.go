package provision

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
)

func claimOf(uid types.UID, volume string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{UID: uid},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: volume},
	}
}

func TestJudge(t *testing.T) {
	const name, own, bound, released = "pvc-first", "own", corev1.VolumeBound, corev1.VolumeReleased
	leaving := claimOf("first", name)
	leaving.DeletionTimestamp = new(metav1.Now())
	for _, tt := range []struct {
		name   string
		stamp  string
		ref    types.UID
		phase  corev1.PersistentVolumePhase
		retain bool
		claim  *corev1.PersistentVolumeClaim
		want   Verdict
	}{
		{name: "bound", stamp: own, ref: "first", phase: bound, claim: claimOf("first", name), want: Keep},
		{name: "released", stamp: own, ref: "first", phase: released, want: Reclaim},
		{name: "retained", stamp: own, ref: "first", phase: released, retain: true, want: Keep},
		{name: "the binder has yet to agree", stamp: own, ref: "first", phase: bound, want: Keep},
		{name: "freed by hand", stamp: own, phase: released, want: Keep},
		{name: "just bound again by hand", stamp: own, ref: "second", phase: released, claim: claimOf("second", ""), want: Keep},
		{name: "its claim took another", stamp: own, ref: "first", phase: released, claim: claimOf("first", "x"), want: Reclaim},
		{name: "the claim's name is used again", stamp: own, ref: "first", phase: released, claim: claimOf("second", ""), want: Reclaim},
		{name: "adopted before it is bound", stamp: own, ref: "first", phase: released, claim: claimOf("second", name), want: Awaited},
		{name: "restored", stamp: "other", ref: "first", phase: released, want: Unproven},
		{name: "restored beside its claim", stamp: "other", ref: "first", phase: bound, claim: claimOf("first", name), want: Unproven},
		{name: "unstamped and bound", ref: "first", phase: bound, claim: claimOf("first", name), want: NeedsStamp},
		{name: "unstamped and about to bind", claim: claimOf("first", ""), want: NeedsStamp},
		{name: "unstamped and released", ref: "first", phase: released, want: Unproven},
		{name: "unstamped with a deleted claim", ref: "first", phase: bound, claim: leaving, want: Unproven},
		{name: "unstamped and bound again", ref: "second", phase: bound, claim: claimOf("second", name), want: Unproven},
		{name: "unstamped and passed over", ref: "first", phase: released, claim: claimOf("first", "x"), want: Unproven},
	} {
		t.Run(tt.name, func(t *testing.T) {
			pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name, UID: own}}
			pv.Spec.ClaimRef = &corev1.ObjectReference{UID: tt.ref}
			pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete
			pv.Status.Phase = tt.phase
			if tt.retain {
				pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
			}
			if tt.stamp != "" {
				pv.Annotations = map[string]string{AnnotationOwner: tt.stamp}
			}
			if got := Judge(pv, tt.claim); got != tt.want {
				t.Errorf("Judge = %d; want %d", got, tt.want)
			}
		})
	}
}

func TestVolumesOf(t *testing.T) {
	for _, tt := range []struct {
		name, provisioner, volume string
		want                      []string
	}{
		{name: "waiting", provisioner: v1.DriverName, want: []string{"pvc-a"}},
		{name: "another driver's", provisioner: "disk"},
		{name: "bound", provisioner: v1.DriverName, volume: "pvc-a", want: []string{"pvc-a"}},
		{name: "bound to a kept volume", volume: "pvc-b", want: []string{"pvc-b"}},
		{name: "bound elsewhere meanwhile", provisioner: v1.DriverName, volume: "pvc-b", want: []string{"pvc-a", "pvc-b"}},
	} {
		claim := claimOf("a", tt.volume)
		claim.Annotations = map[string]string{AnnotationProvisioner: tt.provisioner}
		if got := VolumesOf(claim); !slices.Equal(got, tt.want) {
			t.Errorf("%s: VolumesOf = %q; want %q", tt.name, got, tt.want)
		}
	}
}
