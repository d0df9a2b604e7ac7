package state

import (
	"time"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// Turn is the node's latest turn in a rolling upgrade.
type Turn struct {
	// Granted is the controller's time, which tells one turn from the next.
	Granted time.Time `json:"granted"`
	// Revision is a digest of the module settings that the turn is for.
	Revision string             `json:"revision"`
	Phase    snapshot.TurnPhase `json:"phase"`
	// Deadline ends the phases that have a limit.
	Deadline     time.Time `json:"deadline"`
	HealthySince time.Time `json:"healthySince,omitzero"`
	// WentBack means that modules have been given up in this turn.
	WentBack bool   `json:"wentBack,omitempty"`
	Failure  string `json:"failure,omitempty"`
	// StayedBusy means that the mounts were still in use at the deadline, by Holders.
	StayedBusy bool            `json:"stayedBusy,omitempty"`
	Holders    []snapshot.Task `json:"holders,omitempty"`
}
