// Package rolling decides which nodes may change their modules in a rolling upgrade. It is pure.
//
// All that it remembers is one [v1.UpgradeStatus], which the controller replaces in one conditional write. A turn leaves
// that record only when its node has reported the end of that very turn. So neither a controller that dies nor one
// with an old view of the nodes can have more of them out than the limit.
package rolling

import (
	"cmp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/internal/revision"
	"github.com/lustre-agent/lustre-agent/agent/kube/report"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const (
	// MaxTurns bounds the record, which every node watches.
	MaxTurns = 100
	// restAfterBusy is the least time between two turns of a node that stayed busy. It takes pods for half of that.
	restAfterBusy = time.Hour
	// idlePatience is how long busy nodes wait after an edit, while others that may be idle have yet to report.
	idlePatience = 5 * time.Minute
)

// Node is what is known of a node that a configuration is in force on.
type Node struct {
	Name string
	// Silent means that the report is missing, or may no longer be true.
	Silent bool
	// Healthy means that the node's mounts work, so that a failure after a change can be laid to that.
	Healthy     bool
	ObserveOnly bool
	Pending     *snapshot.PendingUpgrade
	report.Upgrade
}

// Standing is where a node is in an upgrade.
type Standing string

// The values of [Standing].
const (
	Updated Standing = "Updated"
	// Upgrading holds a turn.
	Upgrading Standing = "Upgrading"
	Waiting   Standing = "Waiting"
	// NotReady gets no turn until its mounts work.
	NotReady Standing = "NotReady"
	Failed   Standing = "Failed"
	// Unknown has not reported on the present settings.
	Unknown Standing = "Unknown"
	// LeftOut is skipped, only observes, or has modules that someone else loaded.
	LeftOut Standing = "LeftOut"
)

// Standings lists them all.
var Standings = []Standing{Updated, Upgrading, Waiting, NotReady, Failed, Unknown, LeftOut}

// Plan is the next state of an upgrade.
type Plan struct {
	Status *v1.UpgradeStatus
	// Nodes has the nodes of each standing, in the order in which they were given.
	Nodes map[Standing][]*Node
	// WakeAt is zero unless time alone may bring another turn.
	WakeAt time.Time
}

// Next returns the plan with the turns that can be granted now. The configuration's upgrades must be rolling.
// It takes a node that holds a turn and is not among the nodes to have gone: see [Unconfirmed].
func Next(config *v1.LustreClientConfig, nodes []Node, now time.Time) Plan {
	p := review(config, nodes, now)
	p.grant()
	return p.result()
}

// Review is [Next] without new turns.
func Review(config *v1.LustreClientConfig, nodes []Node, now time.Time) Plan {
	return review(config, nodes, now).result()
}

// Unconfirmed returns the nodes whose turns [Next] would end without their word, since they seem to have left the cluster
// or the configuration. A cache that is behind can make it look so, and the caller must read them afresh.
func Unconfirmed(config *v1.LustreClientConfig, nodes []Node) (names []string) {
	if config.Status.Upgrade == nil {
		return nil
	}
	for _, turn := range config.Status.Upgrade.Turns {
		at := slices.IndexFunc(nodes, func(n Node) bool { return n.Name == turn.Node })
		if at < 0 || hasLeft(config, &nodes[at]) {
			names = append(names, turn.Node)
		}
	}
	return names
}

func hasLeft(config *v1.LustreClientConfig, node *Node) bool {
	return node == nil || !node.Silent && node.Config != config.Name
}

type planner struct {
	config  *v1.LustreClientConfig
	status  *v1.UpgradeStatus
	nodes   []Node
	byName  map[string]*Node
	skipped []string
	now     time.Time
	wakeAt  time.Time
}

func review(config *v1.LustreClientConfig, nodes []Node, now time.Time) *planner {
	p := &planner{
		config:  config,
		status:  cmp.Or(config.Status.Upgrade.DeepCopy(), &v1.UpgradeStatus{}),
		nodes:   nodes,
		byName:  make(map[string]*Node, len(nodes)),
		skipped: strings.FieldsFunc(config.Annotations[v1.AnnotationUpgradeSkip], isSeparator),
		// The API server keeps whole seconds.
		now: now.Truncate(time.Second),
	}
	for i := range nodes {
		p.byName[nodes[i].Name] = &nodes[i]
	}
	if wanted := revision.OfModules(config.Spec); p.status.Revision != wanted {
		p.status = &v1.UpgradeStatus{Revision: wanted, Since: metav1.NewTime(p.now), Turns: p.status.Turns}
		p.withdrawTurns()
	}
	p.endTurns()
	p.status.Halt = p.findHalt()
	if p.status.Halt != nil {
		p.status.Proved = false
		p.withdrawTurns()
	}
	return p
}

func isSeparator(r rune) bool { return strings.ContainsRune(", \t\r\n", r) }

func (p *planner) withdrawTurns() {
	for i := range p.status.Turns {
		p.status.Turns[i].Withdrawn = true
	}
}

func (p *planner) endTurns() {
	var kept []v1.UpgradeTurn
	for _, turn := range p.status.Turns {
		node := p.byName[turn.Node]
		switch {
		case hasLeft(p.config, node), slices.Contains(p.skipped, turn.Node):
		case node.Silent || !node.Turn.Equal(turn.Granted.Time) || !node.Phase.Ended():
			kept = append(kept, turn)
		case node.Phase == snapshot.TurnProved && !turn.Withdrawn:
			p.status.Proved = true
		}
	}
	p.status.Turns = kept
}

// hasReported is true if a node's report can be trusted and is about the present settings.
func (p *planner) hasReported(node *Node) bool {
	return !node.Silent && node.Config == p.config.Name && node.Revision == p.status.Revision
}

func (p *planner) standing(node *Node) Standing {
	switch {
	case slices.Contains(p.skipped, node.Name), node.ObserveOnly:
		return LeftOut
	case p.failure(node) != "":
		return Failed
	case p.status.TurnOf(node.Name) != nil:
		return Upgrading
	case !p.hasReported(node):
		return Unknown
	case node.Pending == nil:
		return Updated
	case node.Pending.Adopted:
		return LeftOut
	case !node.Healthy:
		return NotReady
	}
	return Waiting
}

// failure says what has gone wrong on a node with the wanted modules, or is empty.
func (p *planner) failure(node *Node) string {
	turn := p.status.TurnOf(node.Name)
	switch {
	case node.Silent && turn != nil && node.Turn.Equal(turn.Granted.Time) && node.Phase == snapshot.TurnProving:
		return "the node went down, or lost its agent, while it changed its modules"
	case !p.hasReported(node):
		return ""
	case node.Pending != nil && node.Pending.Failed:
		return node.Pending.Message
	}
	return node.Failure
}

// findHalt keeps a halt until its node is seen to be well. One that has been deleted never is.
func (p *planner) findHalt() *v1.UpgradeHalt {
	if halt := p.status.Halt; halt != nil && !slices.Contains(p.skipped, halt.Node) {
		node := p.byName[halt.Node]
		if node == nil {
			return halt
		}
		switch standing := p.standing(node); {
		case standing == Failed:
			return &v1.UpgradeHalt{Node: node.Name, Message: p.failure(node)}
		case standing == Upgrading || standing == Unknown || !node.Healthy:
			return halt
		}
	}
	for i := range p.nodes {
		if node := &p.nodes[i]; p.standing(node) == Failed {
			return &v1.UpgradeHalt{Node: node.Name, Message: p.failure(node)}
		}
	}
	return nil
}

func (p *planner) grant() {
	if p.status.Halt != nil || p.config.Validate() != nil {
		return
	}
	limit := 1
	if p.status.Proved {
		limit = min(p.config.Spec.Modules.UnavailableLimit(len(p.nodes)), MaxTurns)
	}
	if len(p.status.Turns) >= limit {
		return
	}
	queue := p.queue()
	for _, node := range queue[:min(len(queue), limit-len(p.status.Turns))] {
		// A node ignores a turn that is no later than its last, so another controller's clock must not matter.
		granted := later(p.now, node.Turn.Add(time.Second))
		p.status.Turns = append(p.status.Turns, v1.UpgradeTurn{Node: node.Name, Granted: metav1.NewTime(granted)})
	}
}

// queue returns the nodes that may have a turn now: idle ones first, and then those whose last turn is longest ago.
func (p *planner) queue() []*Node {
	nodes := p.sort()
	var idle, busy []*Node
	for _, node := range nodes[Waiting] {
		var notBefore time.Time
		if node.Phase == snapshot.TurnStayedBusy {
			notBefore = node.Turn.Add(restAfterBusy)
		}
		if node.Busy && len(nodes[Unknown]) > 0 {
			notBefore = later(notBefore, p.status.Since.Add(idlePatience))
		}
		switch {
		case notBefore.After(p.now):
			if p.wakeAt.IsZero() || notBefore.Before(p.wakeAt) {
				p.wakeAt = notBefore
			}
		case node.Busy:
			busy = append(busy, node)
		default:
			idle = append(idle, node)
		}
	}
	byLastTurn := func(a, b *Node) int { return a.Turn.Compare(b.Turn) }
	slices.SortStableFunc(idle, byLastTurn)
	slices.SortStableFunc(busy, byLastTurn)
	return append(idle, busy...)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (p *planner) sort() map[Standing][]*Node {
	sorted := map[Standing][]*Node{}
	for i := range p.nodes {
		standing := p.standing(&p.nodes[i])
		sorted[standing] = append(sorted[standing], &p.nodes[i])
	}
	return sorted
}

func (p *planner) result() Plan {
	nodes := p.sort()
	p.status.Nodes = int32(len(p.nodes))
	p.status.NodesUpdated = int32(len(nodes[Updated]))
	if len(nodes[Upgrading])+len(nodes[Waiting]) == 0 {
		// A tag can move with no edit, and what it then holds must be proved on one node again.
		p.status.Proved = false
	}
	return Plan{Status: p.status, Nodes: nodes, WakeAt: p.wakeAt}
}
