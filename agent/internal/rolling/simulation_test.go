package rolling

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/intstr"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/config"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/internal/revision"
	"github.com/lustre-agent/lustre-agent/agent/internal/turnfsm"
	"github.com/lustre-agent/lustre-agent/agent/kube/report"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

// The simulation runs the controller's planner against each node's own machine. Every watch is late by a random time,
// and a controller dies at one write in three: before it, after it, or with it still on its way.

const (
	fleetSize = 1000
	tick      = 20 * time.Second
	// longestLag is how many ticks a controller's cache may be behind.
	longestLag = 6

	oldSet, newSet = "/opt/old", "/opt/new"
	// The kernel refuses the first of these. The second loads, and nothing mounts.
	refusedSet, unmountableSet = "/opt/refused", "/opt/unmountable"
)

type simulation struct {
	t      *testing.T
	random *rand.Rand
	now    time.Time
	// versions are all that the API server has had of the configuration. An index is a resource version.
	versions []*v1.LustreClientConfig
	// views has the Nodes of each of the last ticks, oldest first.
	views    [][]Node
	nodes    []*simulatedNode
	inFlight []write
	// mostOut is the most nodes that were out of service at once, and tried those that loaded each set.
	mostOut int
	tried   map[string]map[string]bool
	// cachedVersion and lag are those of the living controller.
	cachedVersion, lag int
	deaths             int
}

type write struct {
	version int
	status  *v1.UpgradeStatus
}

type simulatedNode struct {
	name string
	// version is the configuration's, as far as the node's watch has come.
	version          int
	wanted, revision string
	grant            plan.Grant
	turn             state.Turn
	loaded, refused  string
	// unloading and mounting count down the ticks of a change.
	unloading, mounting int
	jobEnds             time.Time
	reported            Node
}

func newSimulation(t *testing.T, seed uint64, maxUnavailable intstr.IntOrString) *simulation {
	s := &simulation{t: t, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1<<30, 0), tried: map[string]map[string]bool{}}
	first := rollingConfig(oldSet)
	first.Spec.Modules.MaxUnavailable = &maxUnavailable
	s.versions = append(s.versions, first)
	for i := range fleetSize {
		name := fmt.Sprintf("node-%04d", i)
		s.nodes = append(s.nodes, &simulatedNode{name: name, version: -1, loaded: oldSet, reported: Node{Name: name, Silent: true}})
	}
	s.runUntil("all report", s.isDone)
	return s
}

func (s *simulation) stored() *v1.LustreClientConfig { return s.versions[len(s.versions)-1] }

func (s *simulation) edit(set string) {
	edited := s.stored().DeepCopy()
	edited.Spec.Modules.Bundles = []string{set}
	s.versions = append(s.versions, edited)
}

func (s *simulation) isDone() bool {
	stored := s.stored()
	status := stored.Status.Upgrade
	return status != nil && status.Revision == revision.OfModules(stored.Spec) && status.NodesUpdated == fleetSize && status.Halt == nil
}

func (s *simulation) isHalted() bool { return s.stored().Status.Upgrade.Halt != nil }

func (s *simulation) runUntil(what string, done func() bool) {
	s.t.Helper()
	for deadline := s.now.Add(7 * 24 * time.Hour); !done(); s.step() {
		if s.now.After(deadline) {
			s.t.Fatalf("not within a week: %s\n%+v", what, s.stored().Status.Upgrade)
		}
	}
}

func (s *simulation) runFor(d time.Duration) {
	end := s.now.Add(d)
	s.runUntil("time passes", func() bool { return s.now.After(end) })
}

func (s *simulation) oneIn(n int) bool { return s.random.IntN(n) == 0 }

func (s *simulation) step() {
	s.now = s.now.Add(tick)
	view := make([]Node, 0, fleetSize)
	out := 0
	for _, n := range s.nodes {
		s.stepNode(n)
		view = append(view, n.reported)
		if n.turn.Phase.RefusesPods() || n.fault() != "" {
			out++
		}
	}
	s.views = append(s.views[max(len(s.views)-longestLag, 0):], view)
	s.mostOut = max(s.mostOut, out)
	if limit := s.stored().Spec.Modules.UnavailableLimit(fleetSize); out > limit {
		s.t.Fatalf("%d nodes are out, and the limit is %d", out, limit)
	}
	if len(s.inFlight) > 0 && s.oneIn(3) {
		s.apply(s.inFlight[0])
		s.inFlight = s.inFlight[1:]
	}
	s.stepController()
}

func (s *simulation) stepController() {
	s.cachedVersion += s.random.IntN(len(s.versions) - s.cachedVersion)
	cached := s.versions[s.cachedVersion]
	nodes := slices.Clone(s.views[max(len(s.views)-1-s.lag, 0)])
	for _, name := range Unconfirmed(cached, nodes) {
		at := slices.IndexFunc(nodes, func(n Node) bool { return n.Name == name })
		nodes[at] = s.nodes[at].reported
	}
	skew := time.Duration(s.lag-longestLag/2) * time.Minute
	next := write{s.cachedVersion, Next(cached, nodes, s.now.Add(skew)).Status}
	if equality.Semantic.DeepEqual(next.status, cached.Status.Upgrade) {
		return
	}
	switch s.random.IntN(9) {
	case 0:
	case 1:
		s.apply(next)
	case 2:
		s.inFlight = append(s.inFlight, next)
	default:
		s.apply(next)
		return
	}
	// The successor has a cache and a clock of its own.
	s.deaths++
	s.lag = s.random.IntN(longestLag)
	s.cachedVersion = max(len(s.versions)-1-s.random.IntN(3), 0)
}

// apply refuses a write that was worked out from an older version, as the API server does.
func (s *simulation) apply(w write) {
	if w.version == len(s.versions)-1 {
		next := s.stored().DeepCopy()
		next.Status.Upgrade = w.status
		s.versions = append(s.versions, next)
	}
}

func (n *simulatedNode) fault() string {
	if n.unloading > 0 || n.mounting > 0 || n.loaded == unmountableSet {
		return "nothing is mounted"
	}
	return ""
}

func (s *simulation) stepNode(n *simulatedNode) {
	if latest := len(s.versions) - 1; n.version < latest && s.oneIn(2) {
		n.watch(latest, s.versions[latest])
	}
	if n.version < 0 {
		return
	}
	busy := n.jobEnds.After(s.now)
	if !busy && !n.turn.Phase.RefusesPods() && n.fault() == "" && s.oneIn(60) {
		n.jobEnds = s.now.Add(time.Duration(s.random.IntN(50)) * time.Minute)
	}
	in := turnfsm.Input{
		Clock:     decide.Clock{Now: s.now},
		Granted:   n.grant.Granted,
		Withdrawn: n.grant.Withdrawn,
		Revision:  n.revision,
		Change:    n.change(),
		Unloading: n.unloading > 0,
		Fault:     n.fault(),
	}
	n.turn, _ = turnfsm.Next(n.turn, in)
	switch {
	case n.unloading > 0:
		n.unloading--
		if n.unloading == 0 {
			s.load(n)
		}
	case n.mounting > 0:
		n.mounting--
	case turnfsm.GiveUpCause(n.turn, in) != "":
		n.refused = n.loaded
		n.unloading = 2
	case turnfsm.MayUpgrade(n.turn, in) && in.Change == turnfsm.Possible && !n.jobEnds.After(s.now):
		n.unloading = 2
	}
	if s.oneIn(2) {
		n.report(busy)
	}
}

func (n *simulatedNode) watch(version int, stored *v1.LustreClientConfig) {
	n.version = version
	hasTurn := stored.Status.Upgrade.TurnOf(n.name) != nil
	if n.wanted == stored.Spec.Modules.Bundles[0] && !hasTurn && n.grant.Granted.IsZero() {
		return
	}
	n.wanted = stored.Spec.Modules.Bundles[0]
	n.revision = revision.OfModules(stored.Spec)
	n.grant = plan.Accept(time.Time{}, nil, config.Set{NodeName: n.name, ClientConfigs: []v1.LustreClientConfig{*stored}}).Grant
}

func (n *simulatedNode) change() turnfsm.Change {
	switch {
	case n.unloading > 0:
		return turnfsm.Unknown
	case n.wanted == n.loaded:
		return turnfsm.None
	case n.wanted == n.refused:
		return turnfsm.Impossible
	}
	return turnfsm.Possible
}

func (s *simulation) load(n *simulatedNode) {
	if s.tried[n.wanted] == nil {
		s.tried[n.wanted] = map[string]bool{}
	}
	s.tried[n.wanted][n.name] = true
	if n.wanted == refusedSet {
		n.refused = refusedSet
	}
	n.loaded = n.wanted
	if n.wanted == n.refused {
		n.loaded = oldSet
	}
	n.mounting = 1 + s.random.IntN(3)
}

var pendingChange, failedChange = &snapshot.PendingUpgrade{}, &snapshot.PendingUpgrade{Failed: true, Message: "it was refused"}

func (n *simulatedNode) report(busy bool) {
	n.reported = Node{Name: n.name, Healthy: n.fault() == "" && !n.turn.Phase.RefusesPods()}
	n.reported.Upgrade = report.Upgrade{Config: configName, Revision: n.revision, Turn: n.turn.Granted, Phase: n.turn.Phase, Failure: n.turn.Failure}
	n.reported.Busy = busy
	switch n.change() {
	case turnfsm.Possible:
		n.reported.Pending = pendingChange
	case turnfsm.Impossible:
		n.reported.Pending = failedChange
	default:
	}
}

func forSeeds(t *testing.T, test func(t *testing.T, seed uint64)) {
	seeds := uint64(5)
	if testing.Short() {
		seeds = 1
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { test(t, seed) })
	}
}

func TestAThousandNodesNeverExceedTheLimit(t *testing.T) {
	forSeeds(t, func(t *testing.T, seed uint64) {
		limit := []intstr.IntOrString{intstr.FromString("10%"), intstr.FromInt32(25)}[seed%2]
		s := newSimulation(t, seed, limit)
		s.edit(newSet)
		s.runUntil("a third is updated", func() bool { return len(s.tried[newSet]) > fleetSize/3 })
		// The edit is undone and made again while turns are under way.
		s.edit(oldSet)
		s.runFor(time.Duration(s.random.IntN(30)) * time.Minute)
		s.edit(newSet)
		s.runUntil("all are updated", s.isDone)
		if slices.ContainsFunc(s.nodes, func(n *simulatedNode) bool { return n.loaded != newSet }) {
			t.Error("the status says that all are updated, and one is not")
		}
		if want := s.stored().Spec.Modules.UnavailableLimit(fleetSize); s.mostOut < want*3/4 || s.deaths < 10 {
			t.Errorf("at most %d of %d were out and %d controllers died, which proves little", s.mostOut, want, s.deaths)
		}
	})
}

func TestOneOfAThousandNodesTriesABadSet(t *testing.T) {
	forSeeds(t, func(t *testing.T, seed uint64) {
		s := newSimulation(t, seed, intstr.FromString("10%"))
		for _, bad := range []string{refusedSet, unmountableSet} {
			s.edit(bad)
			s.runUntil("it halts", s.isHalted)
			s.runFor(2 * time.Hour)
			if !s.isHalted() || len(s.tried[bad]) != 1 {
				t.Fatalf("%d nodes tried %s; the status is %+v", len(s.tried[bad]), bad, s.stored().Status.Upgrade)
			}
			if slices.ContainsFunc(s.nodes, func(n *simulatedNode) bool { return n.loaded != oldSet || !n.reported.Healthy }) {
				t.Errorf("a node has not recovered from %s", bad)
			}
			s.edit(oldSet)
			s.runUntil("the halt ends", s.isDone)
		}
	})
}
