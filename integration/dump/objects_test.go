package dump

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

// lustreEvery is how many volumes there are for each Lustre one, in a cluster of disks.
const lustreEvery = 50

// writeDump writes what `kubectl get pv,pvc -A` prints, in the format that the path ends in.
func writeDump(path string, allLustre bool) error {
	var volumes, claims []runtime.Object
	for i := range pairs {
		volume, claim := pair(i, allLustre || i%lustreEvery == 0)
		volumes, claims = append(volumes, volume), append(claims, claim)
	}
	// kubectl sorts the keys, so the kind comes after the items.
	list := struct {
		APIVersion string           `json:"apiVersion"`
		Items      []runtime.Object `json:"items"`
		Kind       string           `json:"kind"`
	}{"v1", append(volumes, claims...), "List"}
	data, err := json.MarshalIndent(list, "", "    ")
	if err == nil && strings.HasSuffix(path, ".yaml") {
		data, err = yaml.JSONToYAML(data)
	}
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

// pair returns a dynamic volume and its claim, with all that a cluster adds to them. Each is in a namespace of its own.
func pair(i int, isLustre bool) (*corev1.PersistentVolume, *corev1.PersistentVolumeClaim) {
	uid := fmt.Sprintf("%08x-0000-4000-8000-000000000000", i)
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("100Gi")}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	csi := &corev1.CSIPersistentVolumeSource{Driver: "ebs.csi.aws.com", VolumeHandle: fmt.Sprintf("vol-%017x", i), VolumeAttributes: map[string]string{}}
	if isLustre {
		modes[0] = corev1.ReadWriteMany
		csi.Driver = "azurelustre.csi.azure.com"
		csi.VolumeAttributes = map[string]string{"mgs-ip-address": "192.0.2.1", "sub-dir": fmt.Sprint("teams/", i)}
	}
	csi.VolumeAttributes["storage.kubernetes.io/csiProvisionerIdentity"] = "1700000000000-8081-" + csi.Driver

	claim := &corev1.PersistentVolumeClaim{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"},
		ObjectMeta: metav1.ObjectMeta{Name: "data", Namespace: fmt.Sprint("team-", i)},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size}, StorageClassName: new("standard"),
		},
	}
	applied, _ := json.Marshal(claim)
	claim.Annotations = map[string]string{
		corev1.LastAppliedConfigAnnotation:              string(applied) + "\n",
		"pv.kubernetes.io/bind-completed":               "yes",
		"pv.kubernetes.io/bound-by-controller":          "yes",
		"volume.beta.kubernetes.io/storage-provisioner": csi.Driver,
		"volume.kubernetes.io/storage-provisioner":      csi.Driver,
	}
	claim.UID, claim.ResourceVersion, claim.CreationTimestamp = types.UID(uid), fmt.Sprint(1000000+i), metav1.Unix(1700000000, 0)
	claim.Finalizers = []string{"kubernetes.io/pvc-protection"}
	claim.Spec.VolumeName, claim.Spec.VolumeMode = "pvc-"+uid, new(corev1.PersistentVolumeFilesystem)
	claim.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, AccessModes: modes, Capacity: size}

	zone := corev1.NodeSelectorRequirement{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{"zone-a"}}
	return &corev1.PersistentVolume{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolume"},
		ObjectMeta: metav1.ObjectMeta{
			Name: claim.Spec.VolumeName, UID: types.UID("f" + uid[1:]),
			ResourceVersion: claim.ResourceVersion, CreationTimestamp: claim.CreationTimestamp,
			Finalizers: []string{"external-provisioner.volume.kubernetes.io/finalizer", "kubernetes.io/pv-protection"},
			Annotations: map[string]string{
				"pv.kubernetes.io/provisioned-by":                            csi.Driver,
				"volume.kubernetes.io/provisioner-deletion-secret-name":      "",
				"volume.kubernetes.io/provisioner-deletion-secret-namespace": "",
			},
		},
		Spec: corev1.PersistentVolumeSpec{
			AccessModes: modes, Capacity: size, StorageClassName: "standard", VolumeMode: claim.Spec.VolumeMode,
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
			PersistentVolumeSource:        corev1.PersistentVolumeSource{CSI: csi},
			ClaimRef: &corev1.ObjectReference{
				APIVersion: "v1", Kind: claim.Kind, Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID, ResourceVersion: claim.ResourceVersion,
			},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{zone}}},
			}},
		},
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound, LastPhaseTransitionTime: &claim.CreationTimestamp},
	}, claim
}
