// Package sim is a simulated node: a kernel, a network and Lustre servers in one small record.
//
// It stands behind the same interfaces as the real node and keeps the times measured on real Lustre where they matter:
// imports stay FULL long into an outage, lookups hang, and a long outage ends in an eviction. It touches nothing but its own file.
package sim

import (
	"net/netip"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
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
	// Absent lists what the servers do not have, as "fsname" or "fsname/subdirectory".
	Absent  []string
	DNSDown bool
	// Hosts maps names to addresses. Any other name is 192.0.2.1.
	Hosts map[string]string
	// Address is eth0's, with its prefix length.
	Address   netip.Prefix
	LinkDown  bool
	PortTaken bool
	NoModules bool
	// Holders names a process that uses the mount at a path.
	Holders  map[string]string
	Symlinks map[string]string
	// FullTargets lists targets that are out of space, such as testfs-OST0001.
	FullTargets []string

	// The kernel and the disk.

	Boot       int
	Modules    []string
	Started    bool
	Interfaces []lnet.Interface
	Routes     []lnet.Route
	// Mounts is keyed by path.
	Mounts map[string]*Mount
	LastID int
	// Directories holds those that were made, and whether each is immutable.
	Directories map[string]bool
	Tunables    map[string]string
	// Probes counts the pings, connections and requests that the node has sent.
	Probes int
}

// Outage is how a server fails.
type Outage string

// The values of [Outage].
const (
	Blackhole Outage = "blackhole"
	Refuse    Outage = "refuse"
)

// Mount is a simulated Lustre mount.
type Mount struct {
	ID       int
	Source   string
	Options  []string
	ReadOnly bool
	Imports  []Import
	Tunables map[string]string
}

// Import is a connection to one target.
type Import struct {
	lustre.Import
	// CutAt is when its server went out of reach, and BackAt when that came back.
	CutAt, BackAt time.Time
}

// Reboot ends all that the kernel held.
func (s *State) Reboot() {
	s.Boot++
	s.Modules, s.Started, s.Interfaces, s.Routes = nil, false, nil, nil
	clear(s.Mounts)
	clear(s.Holders)
	clear(s.Tunables)
}

func (s *State) fillDefaults() {
	if !s.Address.IsValid() {
		s.Address = netip.MustParsePrefix("192.0.2.100/24")
	}
	ensure(&s.Outages)
	ensure(&s.Hosts)
	ensure(&s.Holders)
	ensure(&s.Symlinks)
	ensure(&s.Mounts)
	ensure(&s.Directories)
	ensure(&s.Tunables)
}

func ensure[V any](m *map[string]V) {
	if *m == nil {
		*m = map[string]V{}
	}
}

// reaches reports whether LNet's messages get to a server and back.
func (s *State) reaches(address string) bool {
	if s.LinkDown || s.Outages[address] != "" {
		return false
	}
	for _, ni := range s.Interfaces {
		if ni.NID.Host == s.Address.Addr().String() {
			return true
		}
	}
	return false
}

// Times of a real client in an outage.
const (
	noticeAfter    = 35 * time.Second
	evictAfter     = 235 * time.Second
	reconnectAfter = 20 * time.Second
)

// advance moves each import on to now.
func (s *State) advance(now time.Time) {
	for _, m := range s.Mounts {
		for i := range m.Imports {
			switch imp := &m.Imports[i]; {
			case !s.reaches(imp.Server.Host):
				if imp.BackAt = (time.Time{}); imp.CutAt.IsZero() {
					imp.CutAt = now
				}
				if now.Sub(imp.CutAt) >= noticeAfter {
					imp.State = lustre.Disconnected
				}
			case imp.State == lustre.Full:
				imp.CutAt = time.Time{}
			case imp.BackAt.IsZero():
				imp.BackAt = now
			case now.Sub(imp.BackAt) >= reconnectAfter:
				imp.connect(now)
			}
		}
	}
}

func (imp *Import) connect(now time.Time) {
	if !imp.CutAt.IsZero() && now.Sub(imp.CutAt) >= evictAfter {
		imp.Evictions = []int64{now.Unix()}
	}
	imp.State, imp.CutAt, imp.BackAt = lustre.Full, time.Time{}, time.Time{}
}
