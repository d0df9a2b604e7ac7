package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// LustreClientConfig sets up the Lustre client on the nodes that it selects.
type LustreClientConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ClientConfigSpec `json:"spec,omitzero"`
}

// LustreClientConfigList is a list of client configurations.
type LustreClientConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []LustreClientConfig `json:"items"`
}

// ClientConfigSpec holds a node's modules, networks and tunables.
type ClientConfigSpec struct {
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`
	Priority     int32                 `json:"priority,omitempty"`
	Profile      Profile               `json:"profile,omitempty"`
	Modules      Modules               `json:"modules,omitzero"`
	LNet         LNet                  `json:"lnet,omitzero"`
	Tunables     map[string]string     `json:"tunables,omitempty"`
}

// Profile is a named set of parameters and tunables. Explicit settings win over it.
type Profile string

// ProfileFSx is what AWS recommends for the node's cores and memory.
const ProfileFSx Profile = "FSx"

// Modules says where the kernel modules come from and how they are loaded.
type Modules struct {
	Policy     ModulePolicy                 `json:"policy,omitempty"`
	Bundles    []string                     `json:"bundles,omitempty"`
	Parameters map[string]map[string]string `json:"parameters,omitempty"`
	Upgrade    UpgradePolicy                `json:"upgrade,omitempty"`
}

// ModulePolicy says who loads the modules.
type ModulePolicy string

// The values of [ModulePolicy].
const (
	ModulePolicyLoad  ModulePolicy = "Load"
	ModulePolicyCheck ModulePolicy = "Check"
)

// UpgradePolicy says when new modules or load-time parameters replace the loaded ones.
type UpgradePolicy string

// The values of [UpgradePolicy].
const (
	UpgradeOnReboot    UpgradePolicy = "OnReboot"
	UpgradeWhenDrained UpgradePolicy = "WhenDrained"
)

// LNet lists the node's Lustre networks and routes.
type LNet struct {
	Networks []Network `json:"networks,omitempty"`
	Routes   []Route   `json:"routes,omitempty"`
}

// Network is one LNet network, such as tcp1 or o2ib.
type Network struct {
	Name       string          `json:"name"`
	Interfaces []string        `json:"interfaces,omitempty"`
	Subnets    []string        `json:"subnets,omitempty"`
	Tunables   NetworkTunables `json:"tunables,omitzero"`
}

// NetworkTunables have lnetctl's names. One that is left out keeps the driver's module parameter.
type NetworkTunables struct {
	PeerTimeout       *int32 `json:"peer_timeout,omitempty"`
	PeerCredits       *int32 `json:"peer_credits,omitempty"`
	PeerBufferCredits *int32 `json:"peer_buffer_credits,omitempty"`
	Credits           *int32 `json:"credits,omitempty"`
	ConnsPerPeer      *int32 `json:"conns_per_peer,omitempty"`
}

// Route reaches a remote network through an LNet router.
type Route struct {
	Network  string `json:"network"`
	Gateway  string `json:"gateway"`
	Hops     int32  `json:"hops,omitempty"`
	Priority int32  `json:"priority,omitempty"`
}
