// Package lustre reads the state of the Lustre client in the kernel, probes its mounts, and sets its tunables.
package lustre

import (
	"time"

	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// Instance names the devices of one superblock. Each mount(2) makes its own.
type Instance struct {
	FSName string `json:"fsName"`
	// ID is 16 hexadecimal digits.
	ID string `json:"id"`
}

func (i Instance) name() string { return i.FSName + "-" + i.ID }

// Mount identifies a mount to the calls of this package.
type Mount struct {
	Instance Instance
	// MGS is the source's first NID, which names the connection to the MGS.
	MGS  string
	Path string
	// MountID guards against a path that has become a bare directory.
	MountID int
}

// ImportState is the state of the connection to one target.
type ImportState string

// The states that the agent acts on. The rest are steps of a recovery.
const (
	Full         ImportState = "FULL"
	Idle         ImportState = "IDLE"
	Disconnected ImportState = "DISCONN"
	Connecting   ImportState = "CONNECTING"
	New          ImportState = "NEW"
	Closed       ImportState = "CLOSED"
	Evicted      ImportState = "EVICTED"
)

// Healthy reports whether requests can be sent now.
func (s ImportState) Healthy() bool { return s == Full || s == Idle }

// Recovering reports whether the server is back and the client is replaying its work.
func (s ImportState) Recovering() bool {
	return s == "REPLAY" || s == "REPLAY_LOCKS" || s == "REPLAY_WAIT" || s == "RECOVER" || s == Evicted
}

// Import is the client's connection to one target.
type Import struct {
	// Target is a name such as testfs-OST0001, or MGS.
	Target      string
	Kind        snapshot.TargetKind
	Index       uint32
	State       ImportState
	Deactivated bool `json:",omitempty"`
	// Server is the one in use or being tried. It is zero if the client has none yet.
	Server nid.NID `json:",omitzero"`
	// Servers are all that may serve the target, in the order in which the client tries them.
	// SinceReply is the most time that can have passed since the last reply. Lockdown can hide both; they are then zero.
	Servers    []nid.NID     `json:",omitempty"`
	SinceReply time.Duration `json:",omitempty"`
	// NoAddress means that none of the target's NIDs is on a network that the node can reach. From Lustre 2.17 on,
	// a mount goes on with such a target. Lockdown hides this too.
	NoAddress bool `json:",omitempty"`
	// Unwritten means that data is waiting for an OST that is not connected.
	Unwritten bool `json:",omitempty"`
	// Evictions are the Unix times of those that the state's history still holds.
	Evictions []int64 `json:",omitempty"`
	// FailedOver means that the mount's first connection was made not to the target's usual server, but to the next.
	// The kernel's files tell that only until the import connects again.
	FailedOver bool `json:",omitempty"`
}

// Client is the state of one superblock. It comes from the kernel's files, with no request to a server.
type Client struct {
	Imports []Import
	// The rest is set only by a detailed read, and only where lockdown leaves it readable.
	ServerVersion string       `json:",omitempty"`
	IO            *snapshot.IO `json:",omitempty"`
	// Requests are keyed by the target's name.
	Requests map[string]Requests `json:",omitempty"`
}

// Space is the room of a file system or of one target.
type Space struct {
	Bytes, AvailableBytes uint64
	Inodes, FreeInodes    uint64
	// ReadOnly and Full are a target's own word.
	ReadOnly, Full bool
	// Withheld means that the file system was not asked, because the question would have gone to every OST.
	Withheld bool `json:",omitempty"`
}

// Waiter is a thread that sleeps inside Lustre.
type Waiter struct {
	snapshot.Task
	Thread int
	// Call tells one system call of the thread from the next.
	Call string
	// Wakeups counts how often the thread has run.
	Wakeups uint64
}

// Scan is one look at all the host's threads.
type Scan struct {
	Waiters []Waiter
	// Cost is the processor time that the look took.
	Cost time.Duration
}
