package action

import (
	"net/netip"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/nid"
)

// ReadImports reads a mount's connections, having found its superblock if that is not known. Its result is [ImportsRead].
type ReadImports struct {
	Mount lustre.Mount
	// Mounted is false while the mount call has not returned, so the path cannot be asked.
	Mounted  bool
	Detailed bool
	// Claimed are the superblocks that are known to be other mounts'.
	Claimed []lustre.Instance
}

// ImportsRead is the result of [ReadImports].
type ImportsRead struct {
	Instance lustre.Instance
	Client   lustre.Client
	Detailed bool
	Took     time.Duration
	Err      error
}

// LookUp sends a metadata request that no cache can answer. Its result is [LookedUp].
type LookUp struct {
	Key   string
	Mount lustre.Mount
}

// LookedUp is the result of [LookUp].
type LookedUp struct {
	Took time.Duration
	Err  error
}

// PingMethod says whether and when a ping goes with a TCP connection.
type PingMethod uint8

// The values of [PingMethod].
const (
	PingOnly PingMethod = iota
	// DialIfSlow is for a server that is new or in doubt. The connection tells a dropped port from a refused one.
	DialIfSlow
	// DialFirst is for a lost server. Pinging a dead one would only drive LNet and TCP deeper into their back-off.
	DialFirst
)

// Ping asks whether a server is there. Its result is [Pinged].
type Ping struct {
	Server  nid.NID
	Method  PingMethod
	Address netip.AddrPort
	// NeedsSocket withholds the ping unless LNet has a TCP connection to the server already.
	NeedsSocket bool
}

// PingDeadline leaves a child time to start before a ping counts as missed.
const PingDeadline = health.PingTimeout + 1500*time.Millisecond

// Pinged is the result of [Ping].
type Pinged struct {
	Answered bool
	Port     lnet.PortState
	// NotSent is why this node could not send the ping, which then says nothing of the server.
	NotSent error
	// Busy means that the kernel still holds the last ping of this server, so no new one was sent.
	Busy bool
	// Withheld means that the ping needed a socket, and that there was none.
	Withheld bool
}

// ReadSockets reads the state of LNet's TCP connections. Its result is [SocketsRead].
type ReadSockets struct{ Port uint16 }

// SocketsRead is the result of [ReadSockets].
type SocketsRead struct {
	Connections map[netip.Addr]lnet.Connection
	// At is the time to which the connections' ages refer.
	At  time.Time
	Err error
}

// AskSpace asks one target for its room or, with none, the file system. Its result is [SpaceTold].
type AskSpace struct {
	Mount  lustre.Mount
	Target *lustre.Import
}

// SpaceTold is the result of [AskSpace].
type SpaceTold struct {
	// Target is empty for the whole file system.
	Target string
	Space  lustre.Space
	Err    error
}

// Reconnect has disconnected targets try again now. Its result is [Done].
type Reconnect struct {
	FileSystem string
	Mount      lustre.Mount
	Targets    []lustre.Import
}

// PassNotices hands the MGS's word of restarted targets to their imports. Its result is [Done].
type PassNotices struct{ Notices []lustre.Notice }

// ScanTasks finds the threads that sleep inside Lustre. Its result is [TasksScanned].
type ScanTasks struct{}

// TasksScanned is the result of [ScanTasks].
type TasksScanned struct {
	Scan lustre.Scan
	Err  error
}

func (ReadImports) Limit() time.Duration { return 10 * time.Second }
func (LookUp) Limit() time.Duration      { return health.LookupTimeout }
func (Ping) Limit() time.Duration        { return PingDeadline + time.Second }
func (ReadSockets) Limit() time.Duration { return shortLimit }
func (AskSpace) Limit() time.Duration    { return health.LookupTimeout }
func (Reconnect) Limit() time.Duration   { return shortLimit }
func (PassNotices) Limit() time.Duration { return shortLimit }
func (ScanTasks) Limit() time.Duration   { return shortLimit }

func (ImportsRead) isResult()  {}
func (LookedUp) isResult()     {}
func (Pinged) isResult()       {}
func (SocketsRead) isResult()  {}
func (SpaceTold) isResult()    {}
func (TasksScanned) isResult() {}
