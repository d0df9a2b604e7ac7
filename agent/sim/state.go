// Package sim is a simulated node: a kernel, a network and Lustre and NFS servers in one small record.
//
// It stands behind the same interfaces as the real node and keeps the times measured on real Lustre where they matter:
// imports go idle, or stay FULL long into an outage, lookups hang, and a long outage ends in an eviction. It can be as hostile as a kernel:
// calls fail or stick, some holders are hidden, mount IDs are reused, and an agent dies between any two steps.
// It touches nothing but its own file.
package sim

import (
	"net/netip"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// Version is the simulated client's.
const Version = "2.15.0-simulated"

// State is all of the simulated world. Any address is a server, and has any file system, unless a field says otherwise.
type State struct {
	// The surroundings, for a test or a demonstration to change.

	// Outages are keyed by a server's address.
	Outages map[string]Outage
	// OSS is the address that serves every file system's second OST. If it is empty, the MGS does.
	OSS string
	// OSTs is how many each file system has; two if zero.
	OSTs int
	// ObjectServers, if set, spreads the OSTs over so many servers, from 198.51.100.1 on.
	ObjectServers int `json:",omitempty"`
	// Partner is the address of every target's failover partner, if they have one.
	Partner string `json:",omitempty"`
	// Targets has those that are not simply running on their usual server. It is keyed by names such as testfs-OST0001.
	Targets map[string]Placement `json:",omitempty"`
	// SecondRails maps a server's address to another that it has.
	SecondRails map[string]string `json:",omitempty"`
	// Lockdown closes the imports' files, as it does with Lustre 2.17: their servers are not listed, and they cannot resend.
	Lockdown bool `json:",omitempty"`
	// ProjectRoots gives each mount's root a project ID.
	ProjectRoots bool `json:",omitempty"`
	// Absent lists what the servers do not have, as "fsname", "fsname/subdirectory" or a network such as "tcp1".
	Absent  []string
	DNSDown bool
	// Hosts maps names to addresses. Any other name is 192.0.2.1.
	Hosts map[string]string
	// Address is eth0's, with its prefix length.
	Address netip.Prefix
	// PodLink, if valid, is the address of a second link, pod0, which leads to no server.
	PodLink  netip.Prefix `json:",omitzero"`
	LinkDown bool
	// LinkGivenUp means that LNet takes eth0 to have failed, as 2.15 does when a pod's eth0 comes or goes. That raises no event.
	LinkGivenUp bool
	PortTaken   bool
	NoModules   bool
	// Holders names a process that uses the mount at a path.
	Holders  map[string]string
	Symlinks map[string]string
	// FullTargets lists targets that are out of space, such as testfs-OST0001.
	FullTargets []string
	// HiddenHolders marks the mounts with a user that only the kernel sees, such as a loop device.
	HiddenHolders map[string]bool
	// Binds are the pods' volumes.
	Binds []Bind
	// Unwritten is keyed by a superblock's number.
	Unwritten map[int]Unwritten
	// Covered lists the paths on which something else has been mounted.
	Covered []string
	// Populated lists the bare directories that hold files.
	Populated []string
	// NoImmutableFlag means that the root file system cannot make a directory immutable.
	NoImmutableFlag bool
	// Unsigned names a module that the kernel refuses.
	Unsigned string
	// InstalledVersion is that of the modules on the disk, if it is not [Version].
	InstalledVersion string
	// UnmountableVersion names modules that load, and on which every mount fails.
	UnmountableVersion string
	NextKernels        []snapshot.NextKernel
	Faults             map[Call]Fault
	// SkipLine makes the next read of the mount table miss a line, as one can while the table changes.
	SkipLine bool
	// NFSServers is keyed by a server's address.
	NFSServers map[string]NFSServer `json:",omitempty"`
	// Statd says that rpc.statd runs on the node.
	Statd bool `json:",omitempty"`
	// ReuseIDs gives each new mount the lowest ID that is free, as Linux does.
	ReuseIDs bool

	// The kernel and the disk.

	Boot    int
	Modules []string
	// LoadedVersion and LNetParameters are as they were when lnet was loaded.
	LoadedVersion  string
	LNetParameters map[string]string
	// GivenUp is the version that the agent has given up. [Version] then loads in its place.
	GivenUp      string
	ShutdownUnit bool
	Started      bool
	Interfaces   []lnet.Interface
	Routes       []lnet.Route
	// Mounts is keyed by path.
	Mounts map[string]*Mount
	// Detached are the superblocks that have outlived their last mount on the host.
	Detached []*Mount
	// LastID counts the mounts that were made.
	LastID int
	// Directories holds those that were made, and whether each is immutable.
	Directories map[string]bool
	Tunables    map[string]string
	// Probes counts the pings, connections and requests that the node has sent.
	Probes int
	// Connects counts the other requests of the imports that no I/O has caused: to connect, to ping and to disconnect.
	Connects int
}

// Outage is how a server fails.
type Outage string

// The values of [Outage].
const (
	Blackhole Outage = "blackhole"
	Refuse    Outage = "refuse"
	// Overloaded answers nothing, but its kernel keeps every connection.
	Overloaded Outage = "overloaded"
	// DeadRail loses all that is sent to this address, pings too. Requests go on over the server's second rail.
	DeadRail Outage = "dead-rail"
)

// Mount is a simulated mount.
type Mount struct {
	ID int
	// Superblock is 0 if it is the same as ID.
	Superblock int `json:",omitempty"`
	Source     string
	Options    []string
	ReadOnly   bool
	Imports    []Import
	Tunables   map[string]string
	// NFS is nil for Lustre.
	NFS *NFSMount `json:",omitempty"`
}

// Reboot ends all that the kernel held.
func (s *State) Reboot() {
	s.Boot++
	s.Modules, s.Started, s.Interfaces, s.Routes = nil, false, nil, nil
	s.Detached, s.Binds, s.Covered = nil, nil, nil
	s.ShutdownUnit = false
	clear(s.Mounts)
	clear(s.HiddenHolders)
	clear(s.Unwritten)
	clear(s.Holders)
	clear(s.Tunables)
}

func (s *State) fillDefaults() {
	if !s.Address.IsValid() {
		s.Address = netip.MustParsePrefix("192.0.2.100/24")
	}
	ensure(&s.Outages)
	ensure(&s.Hosts)
	ensure(&s.NFSServers)
	ensure(&s.Holders)
	ensure(&s.HiddenHolders)
	ensure(&s.Unwritten)
	ensure(&s.Faults)
	ensure(&s.Symlinks)
	ensure(&s.Mounts)
	ensure(&s.Directories)
	ensure(&s.Tunables)
}

func ensure[K comparable, V any](m *map[K]V) {
	if *m == nil {
		*m = map[K]V{}
	}
}

// reaches reports whether LNet's messages get to a server and back.
func (s *State) reaches(address string) bool {
	if s.LinkDown || s.LinkGivenUp || s.Outages[address] == Blackhole || s.Outages[address] == Refuse {
		return false
	}
	for _, ni := range s.Interfaces {
		if ni.NID.Host == s.Address.Addr().String() {
			return true
		}
	}
	return false
}

// advance moves each superblock on to now.
func (s *State) advance(now time.Time) {
	for _, m := range s.Mounts {
		s.advanceMount(m, writeBackAfter, now)
	}
	for _, m := range s.Detached {
		s.advanceMount(m, 0, now)
	}
	s.dropUnusedSuperblocks()
}

func (s *State) advanceMount(m *Mount, writeBackAge time.Duration, now time.Time) {
	busy := s.isBusy(m.SuperblockID())
	for i := range m.Imports {
		s.advanceImport(&m.Imports[i], busy, now)
	}
	s.writeBack(m, writeBackAge, now)
}
