package fleet

import (
	"slices"
	"strings"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/nid"
)

// ServerUse answers whether the servers of a file system in maintenance may be stopped.
type ServerUse struct {
	// MayStop means that every resource on these servers is in maintenance, and that no node has one of them mounted.
	MayStop bool `json:"mayStop"`
	// Users are the resources that stand in the way, this one included.
	Users []ServerUser `json:"users,omitempty"`
	// PossibleUsers name other servers, but have the same Lustre name or a mount of an earlier spec.
	// They do not count against MayStop.
	PossibleUsers []ServerUser `json:"possibleUsers,omitempty"`
	// SomeNodesOnly means that not all nodes were looked at, so MayStop is false.
	SomeNodesOnly bool `json:"someNodesOnly,omitempty"`
}

// ServerUser is a resource that is mounted, or that a node may mount at any time.
type ServerUser struct {
	Name        string `json:"name"`
	Maintenance bool   `json:"maintenance"`
	Mounted     int    `json:"nodesMounted"`
}

// serverUse takes all the resources, and their entries in the same order.
func serverUse(fs *v1.LustreFileSystem, all []*v1.LustreFileSystem, entries []FileSystem) *ServerUse {
	use := &ServerUse{}
	source, _ := fs.MountSource() // One that is invalid or not yet known has no servers.
	for i, other := range all {
		progress := entries[i].Progress
		if other.Spec.Maintenance && progress.Mounted == 0 {
			continue
		}
		user := ServerUser{Name: other.Name, Maintenance: other.Spec.Maintenance, Mounted: progress.Mounted}
		otherSource, _ := other.MountSource()
		hasEarlierMount := len(progress.FailedChanges) > 0 || progress.countDelays(OldMountInUse) > 0
		switch {
		case other.Name == fs.Name || shareAServer(source, otherSource):
			use.Users = append(use.Users, user)
		case progress.Mounted > 0 && (otherSource.FSName == source.FSName || hasEarlierMount):
			use.PossibleUsers = append(use.PossibleUsers, user)
		}
	}
	byName := func(a, b ServerUser) int { return strings.Compare(a.Name, b.Name) }
	slices.SortFunc(use.Users, byName)
	slices.SortFunc(use.PossibleUsers, byName)
	use.MayStop = len(use.Users) == 0
	return use
}

// shareAServer compares hosts and not networks: one machine may be on both tcp and o2ib.
func shareAServer(a, b nid.Source) bool {
	for _, one := range a.NIDs() {
		if slices.ContainsFunc(b.NIDs(), func(other nid.NID) bool { return other.Host == one.Host }) {
			return true
		}
	}
	return false
}
