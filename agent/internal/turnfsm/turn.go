// Package turnfsm is a node's turn in a rolling upgrade, as a pure state machine.
//
// The controller grants a turn, and only the node ends it. An ended turn is never taken up again, so the controller may
// give the next one as soon as it hears of the end.
package turnfsm

import (
	"fmt"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

const (
	// Patience is how long a turn waits for the users of the mounts.
	Patience = 30 * time.Minute
	// ProofTime is how long the mounts must stay healthy on the new modules.
	ProofTime = time.Minute
	// ProofLimit is how long they may take to become so.
	ProofLimit = 5 * time.Minute
)

// Change is what stands between the loaded modules and the wanted ones.
type Change uint8

// The values of [Change].
const (
	// Unknown has not been worked out for the present settings.
	Unknown Change = iota
	None
	Possible
	// Impossible is a change to modules that cannot be used, or from modules that someone else loaded.
	Impossible
)

// Input is all that bears on a turn.
type Input struct {
	decide.Clock
	// Granted is zero unless the cluster gives the node a turn.
	Granted time.Time
	// Withdrawn means that the cluster does not, or no longer, want a change to begin.
	Withdrawn bool
	// Revision is a digest of the module settings.
	Revision string
	Change   Change
	// Unloading says that the modules are being taken out of the kernel, and UnloadError why that last failed.
	Unloading   bool
	UnloadError string
	// Fault says why the node's mounts do not work. It is empty if they do.
	Fault string
	// Holders keep the mounts in use.
	Holders []snapshot.Task
}

// Next moves a turn on. The decision has no action: [MayUpgrade] and [GiveUpCause] tell the stack what to do.
func Next(t state.Turn, in Input) (state.Turn, decide.Decision) {
	m := machine{Turn: t, in: in}
	isOpen := t.Phase != "" && !t.Phase.Ended()
	switch {
	case in.Granted.After(t.Granted) && isOpen:
		// The controller has lost its record, and happens to have picked this node again.
		m.Granted = in.Granted
	case in.Granted.After(t.Granted):
		m.Turn = state.Turn{Granted: in.Granted, Revision: in.Revision}
		m.enter(snapshot.TurnDraining, Patience)
	}
	switch m.Phase {
	case snapshot.TurnDraining:
		m.drain()
	case snapshot.TurnProving:
		m.prove()
	case snapshot.TurnFailed:
		m.awaitRepair()
	case snapshot.TurnYielding:
		m.yield()
	default:
		m.forgetOutdated()
	}
	return m.Turn, m.out
}

// MayUpgrade reports whether the modules may be replaced once no mount is in use.
func MayUpgrade(t state.Turn, in Input) bool {
	return t.Phase == snapshot.TurnDraining && in.Granted.Equal(t.Granted) && !in.Withdrawn
}

// GiveUpCause says why the loaded modules are to be replaced by others, or is empty.
// The node goes back once. After that it waits for other modules to be wanted.
func GiveUpCause(t state.Turn, in Input) string {
	if t.Phase == snapshot.TurnFailed && (!t.WentBack || in.Change == Possible) {
		return t.Failure
	}
	return ""
}

type machine struct {
	state.Turn
	in  Input
	out decide.Decision
}

func (m *machine) enter(phase snapshot.TurnPhase, limit time.Duration) {
	m.Phase = phase
	m.Deadline = m.in.Now.Add(limit)
	m.HealthySince = time.Time{}
	m.out.WakeBy(m.in.Now)
}

func (m *machine) drain() {
	in := m.in
	switch {
	case in.Unloading:
		m.enter(snapshot.TurnProving, ProofLimit)
	case in.Change == None && in.Revision == m.Revision:
		// The node has rebooted into the new modules, or an earlier agent has loaded them.
		m.enter(snapshot.TurnProving, ProofLimit)
	case in.Withdrawn, in.Revision != m.Revision, in.Change == Impossible:
		m.enter(snapshot.TurnYielding, 0)
	case in.Due(m.Deadline):
		m.StayedBusy = true
		m.Holders = in.Holders
		m.enter(snapshot.TurnYielding, 0)
		m.out.Warn(snapshot.Upgrading, "", "the node gives up its turn to change the modules, and takes pods again"+heldBy(in.Holders))
	default:
		m.out.WakeBy(m.Deadline)
	}
}

func heldBy(holders []snapshot.Task) string {
	if len(holders) == 0 {
		return ""
	}
	return "; the mounts are held by " + health.Tasks(holders)
}

func (m *machine) prove() {
	in := m.in
	isHealthy := in.Fault == "" && !in.Unloading
	switch {
	case in.Change == Impossible:
		m.enter(snapshot.TurnYielding, 0)
	case in.Change == Possible && isHealthy:
		m.Revision = in.Revision
		m.Failure = in.UnloadError
		m.enter(snapshot.TurnYielding, 0)
	case isHealthy && in.Change == Unknown:
	case isHealthy && m.HealthySince.IsZero():
		m.HealthySince = in.Now
		m.out.WakeBy(in.Now.Add(ProofTime))
	case isHealthy && in.Due(m.HealthySince.Add(ProofTime)):
		m.Phase = snapshot.TurnProved
		m.out.Note(snapshot.Upgrading, "", "the new modules are proved, and the node takes pods again")
		m.out.WakeBy(in.Now)
	case isHealthy:
		m.out.WakeBy(m.HealthySince.Add(ProofTime))
	case in.Due(m.Deadline) && !in.Unloading:
		m.Revision = in.Revision
		m.Failure = fmt.Sprintf("the mounts were not healthy after %.0f minutes: %s", ProofLimit.Minutes(), in.Fault)
		m.enter(snapshot.TurnFailed, 0)
		m.out.Warn(snapshot.Upgrading, "", m.Failure)
	default:
		m.HealthySince = time.Time{}
		if !in.Unloading {
			m.out.WakeBy(m.Deadline)
		}
	}
}

func (m *machine) awaitRepair() {
	if m.in.Unloading || m.in.Fault == "" {
		m.WentBack = m.WentBack || m.in.Unloading
		m.Failure = ""
		m.enter(snapshot.TurnProving, ProofLimit)
	}
}

func (m *machine) yield() {
	switch {
	case m.in.Unloading:
		// The last mount had gone already.
		m.StayedBusy = false
		m.Holders = nil
		m.enter(snapshot.TurnProving, ProofLimit)
	case m.in.Fault != "":
	case m.StayedBusy:
		m.enter(snapshot.TurnStayedBusy, 0)
	default:
		m.enter(snapshot.TurnYielded, 0)
	}
}

// forgetOutdated drops what an ended turn says about a change that is no longer wanted.
func (m *machine) forgetOutdated() {
	if m.in.Revision != m.Revision || m.in.Change == None {
		m.Failure = ""
		m.Holders = nil
	}
}

// Verdict is that on a file system which would take pods, but for the turn.
func Verdict(t state.Turn, in Input) snapshot.Verdict {
	const message = "it is this node's turn to change its Lustre modules; "
	switch t.Phase {
	case snapshot.TurnDraining:
		return health.Fault(snapshot.Upgrading, message+"it waits until the mounts are unused"+heldBy(in.Holders),
			fmt.Sprintf("wait; no pod is evicted, and after %.0f minutes the node takes pods again", Patience.Minutes()))
	case snapshot.TurnFailed:
		return health.Fault(snapshot.Upgrading, message+t.Failure, "mend that, or undo the edit of the LustreClientConfig")
	default:
		return health.Fault(snapshot.Upgrading, message+"the new ones are being proved", "wait for a minute or two")
	}
}
