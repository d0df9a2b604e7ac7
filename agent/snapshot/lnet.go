package snapshot

// PreferredNetworkUnused is an [Impairment]: data goes over another network than the preferred one.
const PreferredNetworkUnused Reason = "PreferredNetworkUnused"

// LNet is the state of Lustre's network layer.
type LNet struct {
	Verdict
	// Interfaces are the working ones and the wanted ones that are missing.
	Interfaces []Interface `json:"interfaces"`
	Routes     []Route     `json:"routes"`
	Traffic    Traffic     `json:"traffic"`
	// Preferred is the network that should carry the data, if one should. Carriers are those that carried the last.
	Preferred string   `json:"preferred,omitempty"`
	Carriers  []string `json:"carriers,omitempty"`
}

// Interface is one local end of an LNet network.
type Interface struct {
	Network string `json:"network"`
	Name    string `json:"name"`
	// NID is empty while the interface is wanted but not configured.
	NID   string `json:"nid,omitempty"`
	Up    bool   `json:"up"`
	Owned bool   `json:"owned"`
}

// Route is a way to a remote LNet network.
type Route struct {
	Network string `json:"network"`
	Gateway string `json:"gateway"`
	Up      bool   `json:"up"`
	Owned   bool   `json:"owned"`
}

// Traffic counts LNet's messages since it started. The message counts wrap at 32 bits.
type Traffic struct {
	SentMessages     uint64 `json:"sentMessages"`
	ReceivedMessages uint64 `json:"receivedMessages"`
	DroppedMessages  uint64 `json:"droppedMessages"`
	SentBytes        uint64 `json:"sentBytes"`
	ReceivedBytes    uint64 `json:"receivedBytes"`
	DroppedBytes     uint64 `json:"droppedBytes"`
	Errors           uint64 `json:"errors"`
	Resends          uint64 `json:"resends"`
}
