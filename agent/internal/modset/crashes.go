package modset

import (
	"fmt"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/kmod"
)

// A kernel's crash cannot be told from a power cut, so a set is blamed only for a run of them, and not for ever.
const (
	// crashLimit is how many boots in a row a set may end before it is given up.
	crashLimit = 2
	// lastResortLimit is the same for a set that did load, on a node that has no other.
	lastResortLimit = 5
	// crashMemory is how long a set stays given up.
	crashMemory = 7 * 24 * time.Hour
)

// Crashes counts the boots in a row that ended without a shutdown while a set was on trial. It is part of the node's records.
type Crashes struct {
	Count int `json:"count"`
	// WhileLoading counts those of them in which the loading never finished.
	WhileLoading int       `json:"whileLoading,omitempty"`
	Last         time.Time `json:"last"`
}

// GivenUp reports whether the set should not be loaded again.
func (c Crashes) GivenUp(now time.Time) bool {
	return c.Count >= crashLimit && now.Sub(c.Last) < crashMemory
}

func (c Crashes) mayBePowerCuts() bool {
	return c.WhileLoading < crashLimit && c.Count < lastResortLimit
}

func (c Crashes) problem(set *Set) *kmod.Problem {
	what := "crashed or lost power while it ran"
	if c.WhileLoading == c.Count {
		what = "crashed or hung while it loaded"
	}
	return &kmod.Problem{
		Reason:  kmod.Reason(snapshot.ModulesCrashed),
		Message: fmt.Sprintf("in %d boots in a row the node %s Lustre %s from %s", c.Count, what, set.Version, set.Origin),
		Fix: "read the console's log or the crash dump, and supply another build or other parameters; " +
			"to try this set again, remove /var/lib/lustre-agent/modules/crashes.json and restart the agent",
	}
}
