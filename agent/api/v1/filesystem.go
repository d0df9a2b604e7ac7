package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LustreFileSystem is one Lustre file system, mounted once on each selected node.
type LustreFileSystem struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   FileSystemSpec   `json:"spec"`
	Status FileSystemStatus `json:"status,omitzero"`
}

// LustreFileSystemList is a list of file systems.
type LustreFileSystemList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []LustreFileSystem `json:"items"`
}

// FileSystemSpec says which file system to mount, where, and who may use it.
type FileSystemSpec struct {
	Name         string     `json:"name,omitempty"`
	MGSNids      string     `json:"mgsNids,omitempty"`
	Subdirectory string     `json:"subdirectory,omitempty"`
	Source       string     `json:"source,omitempty"`
	FSx          *FSxSource `json:"fsx,omitempty"`

	MountRoot    string                `json:"mountRoot"`
	MountOptions []string              `json:"mountOptions,omitempty"`
	Required     *bool                 `json:"required,omitempty"`
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`
	OnDemand     bool                  `json:"onDemand,omitempty"`
	Maintenance  bool                  `json:"maintenance,omitempty"`
	Scheduling   Scheduling            `json:"scheduling,omitempty"`
	Identity     Identity              `json:"identity,omitempty"`
	// MaxLostOSTPercent is the share of lost OSTs up to which the file system is only degraded. Default 5.
	MaxLostOSTPercent *int32                     `json:"maxLostOSTPercent,omitempty"`
	Tunables          map[string]string          `json:"tunables,omitempty"`
	Namespaces        map[string]NamespaceAccess `json:"namespaces,omitempty"`
}

// FSxSource names an Amazon FSx for Lustre file system.
type FSxSource struct {
	FileSystemID string `json:"fileSystemId,omitempty"`
	DNSName      string `json:"dnsName,omitempty"`
	MountName    string `json:"mountName,omitempty"`
}

// Scheduling says whether a file system's volumes need its ready label.
type Scheduling string

// The values of [Scheduling].
const (
	SchedulingLabel Scheduling = "Label"
	SchedulingNone  Scheduling = "None"
)

// Identity says which namespaces may be given a file system.
type Identity string

// The values of [Identity].
const (
	IdentityAny       Identity = "Any"
	IdentityNamespace Identity = "Namespace"
)

// NamespaceAccess is what one namespace gets of a file system.
type NamespaceAccess struct {
	Modes        []corev1.PersistentVolumeAccessMode `json:"modes,omitempty"`
	Subdirectory string                              `json:"subdirectory,omitempty"`
	ClaimName    string                              `json:"claimName,omitempty"`
	MountPath    string                              `json:"mountPath,omitempty"`
	// Env is the name of a variable that is set to the mount path, such as SCRATCH.
	Env string `json:"env,omitempty"`
}

// FileSystemStatus is written by the controller. Every node watches it, so it stays small.
type FileSystemStatus struct {
	NodesWanted int32              `json:"nodesWanted"`
	NodesReady  int32              `json:"nodesReady"`
	Reasons     []ReasonCount      `json:"reasons,omitempty"`
	Conditions  []metav1.Condition `json:"conditions,omitempty"`
	FSx         *FSxStatus         `json:"fsx,omitempty"`
}

// ReasonCount is how many nodes are not ready for one reason.
type ReasonCount struct {
	Reason string `json:"reason"`
	Nodes  int32  `json:"nodes"`
}

// FSxStatus is what AWS says about the file system. Nodes mount from it and need no credentials.
type FSxStatus struct {
	DNSName            string `json:"dnsName,omitempty"`
	MountName          string `json:"mountName,omitempty"`
	LustreVersion      string `json:"lustreVersion,omitempty"`
	Lifecycle          string `json:"lifecycle,omitempty"`
	AvailabilityZone   string `json:"availabilityZone,omitempty"`
	StorageCapacityGiB int32  `json:"storageCapacityGiB,omitempty"`
	Message            string `json:"message,omitempty"`
}
