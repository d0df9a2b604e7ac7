package rolling

import (
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/internal/revision"
	"github.com/lustre-agent/lustre-agent/agent/kube/report"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const configName = "all"

func rollingConfig(bundle string) *v1.LustreClientConfig {
	config := &v1.LustreClientConfig{}
	config.Name = configName
	config.Spec.Modules = v1.Modules{Upgrade: v1.UpgradeRolling, Bundles: []string{bundle}, MaxUnavailable: new(intstr.FromInt32(2))}
	return config
}

// scene has the nodes a, b, c and d, which all wait for a turn.
type scene struct {
	config     *v1.LustreClientConfig
	nodes      []Node
	a, b, c, d *Node
}

var now = time.Unix(1<<30, 0)

func newScene() *scene {
	s := &scene{config: rollingConfig(newSet)}
	wanted := revision.OfModules(s.config.Spec)
	s.config.Status.Upgrade = &v1.UpgradeStatus{Revision: wanted, Since: metav1.NewTime(now.Add(-time.Minute))}
	for _, name := range []string{"a", "b", "c", "d"} {
		s.nodes = append(s.nodes, Node{Name: name, Healthy: true, Pending: pendingChange, Upgrade: report.Upgrade{Config: configName, Revision: wanted}})
	}
	s.a, s.b, s.c, s.d = &s.nodes[0], &s.nodes[1], &s.nodes[2], &s.nodes[3]
	return s
}

// holds gives a node a turn, on which it has reported.
func (s *scene) holds(node *Node, phase snapshot.TurnPhase) {
	node.Turn = now.Add(-40 * time.Minute)
	node.Phase = phase
	if phase == snapshot.TurnProved {
		node.Pending = nil
	}
	status := s.config.Status.Upgrade
	status.Turns = append(status.Turns, v1.UpgradeTurn{Node: node.Name, Granted: metav1.NewTime(node.Turn)})
}

func (s *scene) haltedAt(node string) { s.config.Status.Upgrade.Halt = &v1.UpgradeHalt{Node: node} }

// sumUp spells a status as "a b- halt:c": a and b have turns, b's is withdrawn, and c has halted the upgrade.
func sumUp(status *v1.UpgradeStatus) string {
	var words []string
	for _, turn := range status.Turns {
		if turn.Withdrawn {
			turn.Node += "-"
		}
		words = append(words, turn.Node)
	}
	if status.Halt != nil {
		words = append(words, "halt:"+status.Halt.Node)
	}
	return strings.Join(words, " ")
}

func TestNext(t *testing.T) {
	for _, tt := range []struct {
		name, want string
		arrange    func(*scene)
	}{
		{"one node goes first", "a", func(*scene) {}},
		{"an idle one", "c", func(s *scene) { s.a.Busy, s.b.Busy = true, true }},
		{"not one that fails, observes or has another's modules", "d", func(s *scene) {
			s.a.Healthy = false
			s.b.ObserveOnly = true
			s.c.Pending = &snapshot.PendingUpgrade{Adopted: true}
		}},
		{"busy ones wait for those that have yet to report", "", func(s *scene) {
			s.a.Busy, s.b.Busy, s.c.Busy = true, true, true
			s.d.Revision = "older"
		}},
		{"but not for ever", "a", func(s *scene) {
			s.a.Busy, s.b.Busy, s.c.Busy = true, true, true
			s.d.Silent = true
			s.config.Status.Upgrade.Since = metav1.NewTime(now.Add(-idlePatience))
		}},
		{"the rest wait for its proof", "a", func(s *scene) { s.holds(s.a, snapshot.TurnProving) }},
		{"and then go up to the limit", "b c", func(s *scene) { s.holds(s.a, snapshot.TurnProved) }},
		{"the end of an earlier turn ends no later one", "a", func(s *scene) {
			s.holds(s.a, snapshot.TurnProved)
			s.a.Turn = s.a.Turn.Add(-time.Hour)
		}},
		{"a node that stayed busy proves nothing, and rests", "b", func(s *scene) { s.holds(s.a, snapshot.TurnStayedBusy) }},
		{"an edit withdraws the turns", "a- b-", func(s *scene) {
			s.holds(s.a, snapshot.TurnDraining)
			s.holds(s.b, snapshot.TurnDraining)
			s.config.Spec.Modules.Bundles = []string{"/opt/third"}
		}},
		{"a failure halts, and withdraws the other turns", "b- halt:a", func(s *scene) {
			s.holds(s.a, snapshot.TurnYielded)
			s.holds(s.b, snapshot.TurnDraining)
			s.a.Pending = failedChange
		}},
		{"so does a node that goes down in its change", "a- halt:a", func(s *scene) {
			s.holds(s.a, snapshot.TurnProving)
			s.a.Silent = true
		}},
		{"a node that is scaled away gives its turn back", "b", func(s *scene) {
			s.holds(s.a, snapshot.TurnDraining)
			s.nodes = s.nodes[1:]
		}},
		{"deleting the failed node ends no halt", "halt:gone", func(s *scene) { s.haltedAt("gone") }},
		{"skipping it does", "b", func(s *scene) {
			s.haltedAt("a")
			s.a.Pending = failedChange
			s.config.Annotations = map[string]string{v1.AnnotationUpgradeSkip: "other, a\n"}
		}},
		{"so does its recovery, as after a good push to the tag", "a", func(s *scene) { s.haltedAt("a") }},
		{"an invalid edit grants nothing", "", func(s *scene) { s.config.Spec.Tunables = map[string]string{"../a": "1"} }},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s := newScene()
			tt.arrange(s)
			if got := sumUp(Next(s.config, s.nodes, now).Status); got != tt.want {
				t.Errorf("got %q; want %q", got, tt.want)
			}
		})
	}
}

func TestTurnsOfNodesThatSeemGoneAreUnconfirmed(t *testing.T) {
	s := newScene()
	for _, node := range []*Node{s.a, s.b, s.c} {
		s.holds(node, snapshot.TurnDraining)
	}
	s.b.Config = "another"
	if got, want := Unconfirmed(s.config, s.nodes[1:]), []string{"a", "b"}; !slices.Equal(got, want) {
		t.Errorf("got %v; want %v", got, want)
	}
}
