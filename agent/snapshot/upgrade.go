package snapshot

import "time"

// Upgrading is the reason of a file system that takes no new pods, because the node has its turn in a rolling upgrade.
// Pods that have it keep it.
const Upgrading Reason = "Upgrading"

// Upgrade is the node's part in a rolling upgrade.
type Upgrade struct {
	// Revision is a digest of the module settings that [Modules.Pending] was last worked out for.
	Revision string `json:"revision,omitempty"`
	// Busy means that something is known to use the mounts, while a change is pending.
	Busy bool `json:"busy,omitempty"`
	// Turn is when the node's latest turn in this boot was granted, and Phase how far that has come.
	Turn  time.Time `json:"turn,omitzero"`
	Phase TurnPhase `json:"phase,omitempty"`
	// Holders are those that the turn waits for, or waited for in vain.
	Holders []Task `json:"holders,omitempty"`
	// Failure says why the change does not work, where [Modules.Pending] does not.
	Failure string `json:"failure,omitempty"`
}

// TurnPhase is how far a node's turn has come.
type TurnPhase string

// The values of [TurnPhase].
const (
	// TurnDraining takes no new pods, and waits for the last user of the mounts.
	TurnDraining TurnPhase = "Draining"
	// TurnProving replaces the modules, and waits until the mounts have been healthy for a while.
	TurnProving TurnPhase = "Proving"
	// TurnFailed got no healthy mount in time.
	TurnFailed TurnPhase = "Failed"
	// TurnYielding goes without the change, and waits until the mounts are healthy.
	TurnYielding TurnPhase = "Yielding"

	// TurnProved ended with the wanted modules.
	TurnProved TurnPhase = "Proved"
	// TurnYielded ended without them.
	TurnYielded TurnPhase = "Yielded"
	// TurnStayedBusy ended without them, because the mounts stayed in use.
	TurnStayedBusy TurnPhase = "StayedBusy"
)

// Ended reports whether the node is back in service, and will not leave it again in this turn.
func (p TurnPhase) Ended() bool { return p == TurnProved || p == TurnYielded || p == TurnStayedBusy }

// RefusesPods reports whether the node takes no new pods.
func (p TurnPhase) RefusesPods() bool {
	return p == TurnDraining || p == TurnProving || p == TurnFailed
}
