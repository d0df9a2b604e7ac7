package report

import (
	"time"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// Upgrade is a node's part in a rolling upgrade. [snapshot.Upgrade] explains the fields.
type Upgrade struct {
	// Config names the client configuration in force.
	Config   string             `json:"config"`
	Revision string             `json:"revision,omitempty"`
	Turn     time.Time          `json:"turn,omitzero"`
	Phase    snapshot.TurnPhase `json:"phase,omitempty"`
	Failure  string             `json:"failure,omitempty"`
	Use
}

// Use says what keeps a node's modules in the kernel. It changes as pods come and go.
type Use struct {
	Busy bool `json:"busy,omitempty"`
	// Holders are the first of those that a turn waits for, and MoreHolders counts the rest.
	Holders     []Holder `json:"holders,omitempty"`
	MoreHolders int      `json:"moreHolders,omitempty"`
}

func upgradeOf(state *snapshot.Node) Upgrade {
	u := state.Upgrade
	if u == nil {
		return Upgrade{}
	}
	listed, more := listHolders(u.Holders)
	return Upgrade{
		Config:   state.ClientConfig,
		Revision: u.Revision,
		Turn:     u.Turn.UTC(),
		Phase:    u.Phase,
		Failure:  Clip(u.Failure, maxText),
		Use:      Use{Busy: u.Busy, Holders: listed, MoreHolders: more},
	}
}
