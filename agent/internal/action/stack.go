package action

import (
	"time"

	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/modules"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const loadLimit = 5 * time.Minute

// LoadNetwork loads LNet's modules and starts LNet. Its result is [NetworkLoaded].
// That comes before ptlrpc is loaded, which would start LNet on the first interface that it finds.
type LoadNetwork struct {
	Wanted modules.Wanted
	// Running says that LNet was up at the last look, so it is started only if its modules had to be loaded again.
	Running bool
	// LNet has what is wanted of LNet, on which some of the modules' parameters depend.
	LNet plan.LNetInput
}

// NetworkLoaded is the result of [LoadNetwork].
type NetworkLoaded struct {
	Modules modules.Result
	// StartFault says why LNet would not start.
	StartFault snapshot.Verdict
}

// LoadClient loads the rest of the modules. Its result is [ClientLoaded].
type LoadClient struct{ Wanted modules.Wanted }

// ClientLoaded is the result of [LoadClient].
type ClientLoaded struct{ Modules modules.Result }

// ConfigureLNet looks at LNet, makes the changes that [plan.LNet] asks for, and looks again. Its result is [LNetSeen].
type ConfigureLNet struct {
	// Input has what is wanted. The executor adds what is there.
	Input          plan.LNetInput
	MissingDrivers []string
	// Watched are the superblocks whose networks are in Input.UsedNets.
	Watched []lustre.Instance
	// Revive gives LNet back the working links that it has given up.
	Revive bool
}

// ListSuperblocks changes nothing. Its result is an [LNetSeen] with only the superblocks.
type ListSuperblocks struct{}

// LNetSeen is the result of [ConfigureLNet] and of [ListSuperblocks].
type LNetSeen struct {
	Superblocks []lustre.Instance
	ListErr     error

	Status plan.LNetStatus
	Port   uint16
	// GaveUpLinks says that LNet had given up a link that works, and Revived that it was told to look again.
	GaveUpLinks bool
	Revived     bool
	Err         error
}

// TakeDown removes the modules and the parts of LNet that the agent owns. Its result is [TakenDown].
type TakeDown struct {
	// GiveUp, if set, says why the loaded modules are not to be loaded again.
	GiveUp string
}

// TakenDown is the result of [TakeDown].
type TakenDown struct{ Err error }

func (LoadNetwork) Limit() time.Duration     { return loadLimit }
func (LoadClient) Limit() time.Duration      { return loadLimit }
func (ConfigureLNet) Limit() time.Duration   { return time.Minute }
func (ListSuperblocks) Limit() time.Duration { return shortLimit }
func (TakeDown) Limit() time.Duration        { return loadLimit }

func (NetworkLoaded) isResult() {}
func (ClientLoaded) isResult()  {}
func (LNetSeen) isResult()      {}
func (TakenDown) isResult()     {}
