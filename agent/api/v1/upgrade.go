package v1

import (
	"errors"
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// UpgradeStatus is the record of a rolling upgrade. It is all that the controller remembers of one.
type UpgradeStatus struct {
	// Revision is a digest of the module settings that nodes are being taken to.
	Revision string `json:"revision"`
	// Since is when the controller first saw that revision.
	Since metav1.Time `json:"since"`
	// Nodes is how many nodes the configuration is in force on.
	Nodes int32 `json:"nodes"`
	// NodesUpdated is how many of them run the wanted modules.
	NodesUpdated int32 `json:"nodesUpdated"`
	// Proved means that a first node has proved the new modules, so up to maxUnavailable may follow.
	Proved bool `json:"proved,omitempty"`
	// Turns are held by the nodes that may be out of service.
	// +listType=map
	// +listMapKey=node
	Turns []UpgradeTurn `json:"turns,omitempty"`
	// Halt is the failure that has stopped the upgrade.
	Halt *UpgradeHalt `json:"halt,omitempty"`
}

// UpgradeTurn lets one node go out of service. It ends when that node reports that it is back.
type UpgradeTurn struct {
	// Node is the node's name.
	Node string `json:"node"`
	// Granted is when it was given. It tells one turn of a node from the next.
	Granted metav1.Time `json:"granted"`
	// Withdrawn asks the node not to begin the change.
	Withdrawn bool `json:"withdrawn,omitempty"`
}

// UpgradeHalt is the failure that has stopped an upgrade.
type UpgradeHalt struct {
	// Node is where it happened.
	Node string `json:"node"`
	// Message is the cause.
	Message string `json:"message"`
}

// TurnOf returns a node's turn, or nil. The status may be nil.
func (s *UpgradeStatus) TurnOf(node string) *UpgradeTurn {
	if s == nil {
		return nil
	}
	for i := range s.Turns {
		if s.Turns[i].Node == node {
			return &s.Turns[i]
		}
	}
	return nil
}

// UnavailableLimit returns how many of so many nodes may be out at once. A percentage is rounded down, but not to 0.
func (m *Modules) UnavailableLimit(nodes int) int {
	// A value that is absent or invalid counts as 0.
	limit, _ := intstr.GetScaledValueFromIntOrPercent(m.MaxUnavailable, nodes, false)
	return max(limit, 1)
}

var percentage = regexp.MustCompile(`^(100|[1-9][0-9]?)%$`)

func checkMaxUnavailable(value *intstr.IntOrString) error {
	switch {
	case value == nil:
		return nil
	case value.Type == intstr.Int && value.IntVal >= 1:
		return nil
	case value.Type == intstr.String && percentage.MatchString(value.StrVal):
		return nil
	}
	return errors.New("it is out of range; give a number of nodes from 1, without quotes, or a percentage from 1% to 100%")
}
