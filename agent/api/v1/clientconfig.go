package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// LustreClientConfig sets up the Lustre client on the nodes that it selects. With none, the defaults hold.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=lcc,categories=lustre
// +kubebuilder:metadata:annotations="argocd.argoproj.io/sync-options=Prune=false,Delete=false"
// +kubebuilder:metadata:annotations="kustomize.toolkit.fluxcd.io/prune=disabled"
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Priority",type=integer,JSONPath=`.spec.priority`
// +kubebuilder:printcolumn:name="Modules",type=string,JSONPath=`.spec.modules.policy`
// +kubebuilder:printcolumn:name="Profile",type=string,JSONPath=`.spec.profile`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="use a name of 63 characters at most"
type LustreClientConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec holds a node's modules, networks and tunables.
	// +optional
	// +kubebuilder:default={}
	Spec ClientConfigSpec `json:"spec,omitzero"`
	// Status is written by the controller.
	// +optional
	Status ClientConfigStatus `json:"status,omitzero"`
}

// ClientConfigStatus is written by the controller. Every node watches it, so it stays small.
type ClientConfigStatus struct {
	// Conditions has Updated where upgrades are Rolling, and TunablesApplied, which is a warning, only while it is False.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Upgrade is there where upgrades are Rolling.
	Upgrade *UpgradeStatus `json:"upgrade,omitempty"`
}

// LustreClientConfigList is a list of client configurations.
//
// +kubebuilder:object:root=true
type LustreClientConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []LustreClientConfig `json:"items"`
}

// ClientConfigSpec holds a node's modules, networks and tunables.
type ClientConfigSpec struct {
	// NodeSelector chooses the nodes. By default, every node that runs the agent.
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`
	// Priority decides between configurations that select one node. The highest wins; a tie is an error.
	// +kubebuilder:default=0
	Priority int32 `json:"priority,omitempty"`
	// Profile is a named set of parameters and tunables. Explicit settings win over it.
	Profile Profile `json:"profile,omitempty"`
	// Modules says where the kernel modules come from and how they are loaded.
	// +optional
	// +kubebuilder:default={}
	Modules Modules `json:"modules,omitzero"`
	// LNet lists the node's Lustre networks and routes.
	// +optional
	LNet LNet `json:"lnet,omitzero"`
	// Tunables have lctl's names and apply to the whole node. A file system's own win over them.
	// +kubebuilder:validation:MaxProperties=128
	// +kubebuilder:validation:XValidation:rule="self.all(name, name.matches(r'^[a-z][\\w-]*((\\.[\\w*?@-]+)*\\.[\\w-]+)?$'))",message="use lctl's names, like at_max or osc.*.max_rpcs_in_flight, with no '/' and no wildcard in the first or last part"
	Tunables map[string]string `json:"tunables,omitempty"`
}

// Profile is a named set of parameters and tunables. Explicit settings win over it.
//
// +kubebuilder:validation:Enum=FSx
type Profile string

// ProfileFSx is what AWS recommends for the node's cores and memory.
const ProfileFSx Profile = "FSx"

// Modules says where the kernel modules come from and how they are loaded.
type Modules struct {
	// Policy is Load, or Check where something else loads the modules.
	// +kubebuilder:default=Load
	Policy ModulePolicy `json:"policy,omitempty"`
	// Bundles are directories on the host, or OCI images. They are tried in order.
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=1024
	// +listType=atomic
	Bundles []string `json:"bundles,omitempty"`
	// Prefer says which come first: Host, the host's own modules, or Bundles. By default, Host.
	Prefer ModulePreference `json:"prefer,omitempty"`
	// TrustedCertificates are X.509 certificates as PEM. If there are any, each module of a bundle must be signed by
	// the key of one, whether or not the kernel checks signatures.
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=16384
	// +listType=atomic
	TrustedCertificates []string `json:"trustedCertificates,omitempty"`
	// Parameters are given to a module when it is loaded, by module and name. They win over the host's modprobe.d.
	// +kubebuilder:validation:MaxProperties=32
	Parameters map[string]map[string]string `json:"parameters,omitempty"`
	// Upgrade says when new modules or parameters replace the loaded ones: OnReboot, WhenDrained (cordoned and unused),
	// or Rolling (node by node, as the controller picks them).
	// +kubebuilder:default=OnReboot
	Upgrade UpgradePolicy `json:"upgrade,omitempty"`
	// MaxUnavailable is how many nodes a rolling upgrade may take out of service at once: a number, or a percentage
	// such as 10%. By default, 1.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 && self <= 2147483647 : self.matches('^(100|[1-9][0-9]?)%$')",message="give a number of nodes from 1, without quotes, or a percentage from 1% to 100%"
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
}

// ModulePolicy says who loads the modules.
//
// +kubebuilder:validation:Enum=Load;Check
type ModulePolicy string

// The values of [ModulePolicy].
const (
	ModulePolicyLoad  ModulePolicy = "Load"
	ModulePolicyCheck ModulePolicy = "Check"
)

// ModulePreference says whose modules are tried first.
//
// +kubebuilder:validation:Enum=Host;Bundles
type ModulePreference string

// The values of [ModulePreference].
const (
	PreferHost    ModulePreference = "Host"
	PreferBundles ModulePreference = "Bundles"
)

// UpgradePolicy says when new modules or load-time parameters replace the loaded ones.
//
// +kubebuilder:validation:Enum=OnReboot;WhenDrained;Rolling
type UpgradePolicy string

// The values of [UpgradePolicy].
const (
	UpgradeOnReboot    UpgradePolicy = "OnReboot"
	UpgradeWhenDrained UpgradePolicy = "WhenDrained"
	UpgradeRolling     UpgradePolicy = "Rolling"
)

// LNet lists the node's Lustre networks and routes.
type LNet struct {
	// Networks are brought up before the first mount. By default, the interface that routes to each server.
	// +kubebuilder:validation:MaxItems=32
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:XValidation:rule="self.filter(n, has(n.preferred) && n.preferred).size() <= 1",message="only one network may be preferred"
	Networks []Network `json:"networks,omitempty"`
	// Routes reach remote networks through LNet routers.
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	Routes []Route `json:"routes,omitempty"`
	// ReplaceStrayInterfaces lets the agent remove an interface that someone else gave LNet, if its link leads to no server,
	// and add the one that does. It waits until no mount is in use.
	ReplaceStrayInterfaces bool `json:"replaceStrayInterfaces,omitempty"`
}

// Network is one LNet network, such as tcp1 or o2ib.
//
// +kubebuilder:validation:XValidation:rule="!(has(self.interfaces) && size(self.interfaces) > 0 && has(self.subnets) && size(self.subnets) > 0)",message="give interfaces or subnets, not both"
type Network struct {
	// Name is the network's type and number, such as tcp1.
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:XValidation:rule="self.matches(r'^(?i:tcp|o2ib|efa|kfi|gni|gip|ptlf|bxi3f)\\d*$')",message="name an LNet network such as tcp, tcp1, o2ib or efa, not an interface"
	Name string `json:"name"`
	// Interfaces are the links to use, by name; for efa, the RDMA devices.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=63
	// +listType=atomic
	Interfaces []string `json:"interfaces,omitempty"`
	// Subnets choose the links that have an address in one of them, such as 10.0.0.0/24.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=43
	// +listType=atomic
	Subnets []string `json:"subnets,omitempty"`
	// Preferred sends all that it can over this network, and warns when data goes over another. Only one may have it.
	// With none, efa is preferred.
	Preferred bool `json:"preferred,omitempty"`
	// Tunables have lnetctl's names. One that is left out keeps the driver's module parameter.
	// +optional
	Tunables NetworkTunables `json:"tunables,omitzero"`
}

// NetworkTunables have lnetctl's names. One that is left out keeps the driver's module parameter.
type NetworkTunables struct {
	// PeerTimeout is the seconds of silence after which a peer counts as dead.
	// +kubebuilder:validation:Minimum=0
	PeerTimeout *int32 `json:"peer_timeout,omitempty"`
	// PeerCredits is the most messages in flight to one peer.
	// +kubebuilder:validation:Minimum=0
	PeerCredits *int32 `json:"peer_credits,omitempty"`
	// PeerBufferCredits is the most router buffers for one peer.
	// +kubebuilder:validation:Minimum=0
	PeerBufferCredits *int32 `json:"peer_buffer_credits,omitempty"`
	// Credits is the most messages in flight on one interface.
	// +kubebuilder:validation:Minimum=0
	Credits *int32 `json:"credits,omitempty"`
	// ConnsPerPeer is the number of connections to each peer.
	// +kubebuilder:validation:Minimum=0
	ConnsPerPeer *int32 `json:"conns_per_peer,omitempty"`
}

// Route reaches a remote network through an LNet router.
type Route struct {
	// Network is the remote network, such as o2ib1.
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:XValidation:rule="self.matches(r'^(?i:tcp|o2ib|efa|kfi|gni|gip|ptlf|bxi3f)\\d*$')",message="name an LNet network such as tcp, tcp1, o2ib or efa, not an interface"
	Network string `json:"network"`
	// Gateway is the router's NID on a local network.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=265
	Gateway string `json:"gateway"`
	// Hops is the distance, from 1 to 255. Left out, it is not set.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=255
	Hops int32 `json:"hops,omitempty"`
	// Priority orders the routes to one network. The lowest is preferred.
	// +kubebuilder:validation:Minimum=0
	Priority int32 `json:"priority,omitempty"`
}
