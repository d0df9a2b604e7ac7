package directories

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lustre-agent/lustre-agent/agent/csi/claimdir"
	"github.com/lustre-agent/lustre-agent/internal/provision"
)

func deletedVolume(policy corev1.PersistentVolumeReclaimPolicy) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{
			Name: "pv", UID: "own", DeletionTimestamp: &metav1.Time{},
			Annotations: map[string]string{provision.AnnotationOwner: "own"},
			Finalizers:  []string{provision.FinalizerDirectory},
		},
		Spec: corev1.PersistentVolumeSpec{PersistentVolumeReclaimPolicy: policy},
	}
}

func TestOnlyTheOwnerRemovesADirectory(t *testing.T) {
	for _, tt := range []struct {
		name, stamp, source string
		inode               uint64
		want                step
	}{
		{name: "the owner", stamp: "own", inode: 1, want: removeDirectory},
		{name: "a copy", stamp: "other", inode: 1, want: rest},
		{name: "unstamped", inode: 1, want: rest},
		{name: "unstamped, with a source", source: "{}", inode: 1, want: rest},
		{name: "unmade, the owner", stamp: "own", want: removeDirectory},
		{name: "unmade, a copy", stamp: "other", source: "{}", want: rest},
		{name: "unmade, of the first release", want: rest},
		{name: "unmade, and never stamped", source: "{}", want: letGo},
	} {
		pv := deletedVolume(corev1.PersistentVolumeReclaimDelete)
		pv.Spec.ClaimRef = &corev1.ObjectReference{UID: "gone"}
		pv.Status.Phase = corev1.VolumeReleased
		pv.Annotations = map[string]string{sourceKey: tt.source}
		if tt.stamp != "" {
			pv.Annotations[provision.AnnotationOwner] = tt.stamp
		}
		j := job{pv: pv, record: record{Directory: claimdir.Directory{Inode: tt.inode}}}
		if got := j.nextStep(); got != tt.want {
			t.Errorf("%s: the next step is %d; want %d", tt.name, got, tt.want)
		}
		if reason := j.notice().Reason; tt.want == rest && reason != provision.ReasonNotAdopted {
			t.Errorf("%s: the event has the reason %q; want NotAdopted", tt.name, reason)
		}
	}
}

func TestOnlyAReleasedVolumeWithPolicyDeleteLosesItsData(t *testing.T) {
	made := record{Directory: claimdir.Directory{Inode: 1}}
	bound := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{UID: "uid"}, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "pv"}}
	for _, policy := range []corev1.PersistentVolumeReclaimPolicy{corev1.PersistentVolumeReclaimDelete, corev1.PersistentVolumeReclaimRetain} {
		for _, phase := range []corev1.PersistentVolumePhase{corev1.VolumePending, corev1.VolumeAvailable, corev1.VolumeBound, corev1.VolumeReleased} {
			for _, ref := range []*corev1.ObjectReference{nil, {Name: "reserved"}, {Name: "bound", UID: "uid"}} {
				for _, claim := range []*corev1.PersistentVolumeClaim{nil, bound} {
					pv := deletedVolume(policy)
					pv.Spec.ClaimRef = ref
					pv.Status.Phase = phase
					want := policy == corev1.PersistentVolumeReclaimDelete && phase == corev1.VolumeReleased && ref != nil && ref.Name == "bound" && claim == nil
					if got := (job{pv: pv, record: made, claim: claim}).nextStep() == removeDirectory; got != want {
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
