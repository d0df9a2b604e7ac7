package ledger

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

const readOnlySuffix = "/ro"

// Group names the mounts that serve one file system in one mode. Volumes that are read-only have a group of their own.
type Group struct {
	Name     string `json:"name"`
	ReadOnly bool   `json:"readOnly,omitempty"`
}

// String returns the group's key in the boot record.
func (g Group) String() string {
	if g.ReadOnly {
		return g.Name + readOnlySuffix
	}
	return g.Name
}

func parseGroup(key string) Group {
	name, readOnly := strings.CutSuffix(key, readOnlySuffix)
	return Group{Name: name, ReadOnly: readOnly}
}

// Key names one mount of a group.
type Key struct {
	Group
	// Serial is 0 for the root mount, the one at mountRoot. Extra mounts, which an edit makes beside it, count from 1.
	Serial int `json:"serial"`
}

// IsRoot reports whether the key is that of a root mount.
func (k Key) IsRoot() bool { return k.Serial == 0 }

func (k Key) String() string {
	if k.IsRoot() {
		return k.Group.String()
	}
	return fmt.Sprintf("%s@%d", k.Group, k.Serial)
}

// Compare orders keys by group, with the root mount first.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Group.String(), other.Group.String()), cmp.Compare(k.Serial, other.Serial))
}

// Role is what an extra mount is there for.
type Role string

// The values of [Role].
const (
	// Trial is a mount that has yet to prove an edit.
	Trial Role = "trial"
	// Serving is the mount that new pods get. A group with no such extra mount gives them its root mount.
	Serving Role = "serving"
	// Retired is a mount that stays only for the pods that have it.
	Retired Role = "retired"
)

// Mount is the record of a mount that the agent made or adopted.
type Mount struct {
	Key Key `json:"key"`
	state.Mount
	// Role is empty for a root mount.
	Role Role `json:"role,omitempty"`
}

// Detached is a superblock of the agent's whose mount has left the mount table.
// It lives on while a container has a bind of it, or while its unmount waits for the servers.
type Detached struct {
	Group Group `json:"group"`
	// Path is where it was mounted.
	Path     string          `json:"path"`
	Instance lustre.Instance `json:"instance"`
}

// extras is what the first release's boot record has no room for. That release drops the fields that it does not know,
// so these have a file of their own, which a roll-back leaves as it is.
type extras struct {
	BootID   string     `json:"bootId"`
	Mounts   []Mount    `json:"mounts,omitempty"`
	Detached []Detached `json:"detached,omitempty"`
	// Writable lists the bare directories that could not be made immutable.
	Writable []string `json:"writable,omitempty"`
}
