package directories

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/csi/claimdir"
	"github.com/lustre-agent/lustre-agent/agent/csi/errand"
)

const (
	// recordKey is the annotation that marks a volume as a directory of ours. It is the finalizer's name too.
	recordKey     = v1.Group + "/directory"
	recordVersion = 1
	volumePrefix  = "pvc-"
)

// record is all that is needed to finish or undo the work, whatever becomes of the claim and the class.
type record struct {
	Version    int    `json:"version"`
	FileSystem string `json:"fileSystem"`
	Namespace  string `json:"namespace"`
	Claim      string `json:"claim"`

	Directory claimdir.Directory `json:"directory"`
	// NoQuota says why the size is not enforced.
	NoQuota string `json:"noQuota,omitempty"`
}

func readRecord(pv *corev1.PersistentVolume) (record, error) {
	var rec record
	if err := json.Unmarshal([]byte(pv.Annotations[recordKey]), &rec); err != nil {
		return record{}, fmt.Errorf("annotation %s: %w", recordKey, err)
	}
	if rec.Version != recordVersion {
		return record{}, fmt.Errorf("annotation %s has version %d, but this controller reads version %d", recordKey, rec.Version, recordVersion)
	}
	// A copy of the volume under another name must not take the original's directory with it.
	if pv.Name != volumePrefix+rec.Directory.Name {
		return record{}, fmt.Errorf("annotation %s is that of the volume %s; remove it and the finalizer", recordKey, volumePrefix+rec.Directory.Name)
	}
	return rec, nil
}

func (rec record) writeTo(pv *corev1.PersistentVolume) {
	rec.Version = recordVersion
	// A record holds nothing that JSON cannot.
	data, _ := json.Marshal(rec)
	pv.Annotations[recordKey] = string(data)
}

func (rec record) isMade() bool { return rec.Directory.Inode != 0 }

func (rec record) path() string { return rec.Directory.Parent + "/" + rec.Directory.Name }

func (rec record) work(action errand.Action) errand.Work {
	return errand.Work{Action: action, FileSystem: rec.FileSystem, Directory: rec.Directory}
}
