package cli

import (
	"fmt"

	"github.com/lustre-agent/lustre-agent/agent/fleet"
	"github.com/lustre-agent/lustre-agent/agent/internal/rolling"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

var turnWords = map[snapshot.TurnPhase]string{
	"":                      "has yet to take up its turn",
	snapshot.TurnDraining:   "takes no new pods, and waits until its mounts are unused",
	snapshot.TurnProving:    "is proving the new modules",
	snapshot.TurnFailed:     "has no healthy mount",
	snapshot.TurnYielding:   "keeps its turn until its mounts are healthy",
	snapshot.TurnStayedBusy: "stayed busy, and gave up its turn",
}

func drawUpgrade(out *screen, u fleet.Upgrade, each bool) {
	if u.Ready {
		return
	}
	var turns []string
	for _, turn := range u.Turns {
		words, known := turnWords[turn.Phase]
		if !known {
			words = string(turn.Phase)
		}
		if len(turn.Holders) > 0 {
			words += "; held by " + holders(turn.Holders, turn.MoreHolders)
		}
		turns = append(turns, turn.Node+" "+words)
	}
	details := append(evidence(u.State), someNodes(turns, each)...)
	if nodes := u.Nodes[string(rolling.NotReady)]; len(nodes) > 0 {
		details = append(details, "no turn for "+fleet.Some(nodes, maxHeldNodes)+" until the mounts work; a reboot loads the wanted modules too")
	}
	if u.Reason == fleet.Updating {
		out.finding(warningMark, fmt.Sprintf("%s: a rolling upgrade is under way", u.ClientConfig), details...)
	} else {
		out.finding(failMark, fmt.Sprintf("%s: the rolling upgrade has halted", u.ClientConfig), details...)
	}
}
