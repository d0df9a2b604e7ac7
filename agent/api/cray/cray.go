// Package cray reads the LustreFileSystem of lus.cray.hpe.com and turns it into ours.
package cray

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
)

// The names of Cray's API.
const (
	Group    = "lus.cray.hpe.com"
	Kind     = "LustreFileSystem"
	Resource = "lustrefilesystems"

	// Finalizer is on every resource that Cray's operator has seen.
	Finalizer = Group + "/lustre_fs"
	// DefaultStorageClass is the class of the operator's volumes unless the resource names another.
	DefaultStorageClass = "nnf-lustre-fs"
)

// Versions are those that have this spec, the preferred one first.
var Versions = []string{"v1beta1", "v1alpha1"}

// FileSystem is Cray's resource, without its status.
type FileSystem struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec Spec `json:"spec"`
}

// Spec has the same names as ours for the same things.
type Spec struct {
	Name             string               `json:"name"`
	MGSNids          string               `json:"mgsNids"`
	MountRoot        string               `json:"mountRoot"`
	StorageClassName string               `json:"storageClassName,omitempty"`
	Namespaces       map[string]Namespace `json:"namespaces,omitempty"`
}

// Namespace lists the claims of one namespace.
type Namespace struct {
	Modes []corev1.PersistentVolumeAccessMode `json:"modes,omitempty"`
}

// Convert returns our resource of the same name. Its claims keep the names that Cray's operator gives them.
// The result is not validated.
func (c *FileSystem) Convert() v1.LustreFileSystem {
	fs := v1.LustreFileSystem{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1.APIVersion, Kind: v1.FileSystemKind},
		ObjectMeta: metav1.ObjectMeta{Name: c.Name},
		Spec:       v1.FileSystemSpec{Name: c.Spec.Name, MGSNids: c.Spec.MGSNids, MountRoot: c.Spec.MountRoot},
	}
	for name, namespace := range c.Spec.Namespaces {
		// With no modes Cray's operator makes no claim, where ours would default to a writable one.
		if len(namespace.Modes) == 0 {
			continue
		}
		access := v1.NamespaceAccess{ClaimNames: map[corev1.PersistentVolumeAccessMode]string{}}
		for _, mode := range namespace.Modes {
			if !slices.Contains(access.Modes, mode) {
				access.Modes = append(access.Modes, mode)
				_, access.ClaimNames[mode] = v1.CrayVolumeNames(c.Name, name, mode)
			}
		}
		if fs.Spec.Namespaces == nil {
			fs.Spec.Namespaces = map[string]v1.NamespaceAccess{}
		}
		fs.Spec.Namespaces[name] = access
	}
	return fs
}
