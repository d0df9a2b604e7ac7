package directories

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lustre-agent/lustre-agent/agent/csi/claimdir"
)

func TestOnlyAReleasedVolumeWithPolicyDeleteLosesItsData(t *testing.T) {
	made := record{Directory: claimdir.Directory{Inode: 1}}
	bound := &corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "pv"}}
	for _, policy := range []corev1.PersistentVolumeReclaimPolicy{corev1.PersistentVolumeReclaimDelete, corev1.PersistentVolumeReclaimRetain} {
		for _, phase := range []corev1.PersistentVolumePhase{corev1.VolumePending, corev1.VolumeAvailable, corev1.VolumeBound, corev1.VolumeReleased} {
			for _, ref := range []*corev1.ObjectReference{nil, {Name: "reserved"}, {Name: "bound", UID: "uid"}} {
				for _, claim := range []*corev1.PersistentVolumeClaim{nil, bound} {
					pv := &corev1.PersistentVolume{
						ObjectMeta: metav1.ObjectMeta{Name: "pv", DeletionTimestamp: &metav1.Time{}},
						Spec:       corev1.PersistentVolumeSpec{PersistentVolumeReclaimPolicy: policy, ClaimRef: ref},
						Status:     corev1.PersistentVolumeStatus{Phase: phase},
					}
					want := policy == corev1.PersistentVolumeReclaimDelete && phase == corev1.VolumeReleased && ref != nil && ref.Name == "bound" && claim == nil
					if got := nextStep(pv, made, claim) == removeDirectory; got != want {
						t.Errorf("%s, %s, reference %v, claim %v: removed = %v, want %v", policy, phase, ref, claim != nil, got, want)
					}
				}
			}
		}
	}
}

func TestACopiedVolumeHasNoRecord(t *testing.T) {
	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pvc-a", Annotations: map[string]string{}}}
	want := record{Version: recordVersion, Directory: claimdir.Directory{Name: "a", Inode: 1<<63 + 1}}
	want.writeTo(pv)
	if got, err := readRecord(pv); got != want || err != nil {
		t.Errorf("read back %+v, %v", got, err)
	}
	pv.Name = "pvc-b"
	if _, err := readRecord(pv); err == nil {
		t.Error("a copy under another name could remove the original's directory")
	}
}
