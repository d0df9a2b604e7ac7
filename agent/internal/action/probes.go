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
	// DialIfSlow is for a server that is not lost. The connection tells whether its kernel is there, and refuses or drops.
	DialIfSlow
	// DialFirst is for a lost server. Pinging a dead one would only drive LNet and TCP deeper into their back-off.
	DialFirst
	// DialOnly is DialFirst without the ping.
	DialOnly
)

// Ping asks whether a server is there. Its result is [Pinged].
type Ping struct {
	Server  nid.NID
	Method  PingMethod
	Address netip.AddrPort
	// NeedsSocket withholds the ping unless LNet has a TCP connection to the server already.
	NeedsSocket bool
	// KeepSockets leaves a lost server's stalled sockets to TCP's back-off. Otherwise they are ended once its port is open.
	KeepSockets bool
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
	// Addresses are all that the server says it has, if it answered.
	Addresses []nid.NID
	// TimedOut means that the agent gave up waiting for the ping, and not the kernel.
	TimedOut bool
	// Withheld means that no ping was sent, since it needed a socket that is not there.
	Withheld bool
}

// ReadSockets reads the state of LNet's TCP connections. Its result is [SocketsRead].
type ReadSockets struct{ Port uint16 }

// SocketsRead is the result of [ReadSockets].
type SocketsRead struct {
	Connections map[netip.Addr]lnet.Connection
	// At is the time to which the connections' ages refer.
	At   time.Time
	Took time.Duration
	Err  error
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

// Prompt has imports of any number of mounts turn to their targets now. It waits for no server. Its result is [Done].
type Prompt struct{ Mounts []MountPrompt }

// MountPrompt is one mount's part of a [Prompt].
type MountPrompt struct {
	FileSystem string
	Mount      lustre.Mount
	// Wake are OSTs' imports that go on to whichever server is Lustre's next.
	Wake []lustre.Import
	// Reconnect are disconnected imports, each with the server that it is to try.
	Reconnect []lustre.Import
	// Fresh counts the disconnected imports that have not been prompted since they were last connected.
	Fresh int
}

// PingTargets sends a request to each of some targets in turn. Its result is [TargetsPinged].
type PingTargets struct{ Targets []MountTarget }

// MountTarget is one import of one mount.
type MountTarget struct {
	Mount  lustre.Mount
	Target lustre.Import
}

// TargetsPinged is the result of [PingTargets].
type TargetsPinged struct{ Replied []MountTarget }

// Resend has connected imports send their unanswered requests again. It waits for no server. Its result is [Resent].
type Resend struct {
	FileSystem string
	Mount      lustre.Mount
	Targets    []lustre.Import
}

// Resent is the result of [Resend].
type Resent struct {
	// NotTried are the targets that are still to be done, because this node could not make the call.
	NotTried []lustre.Import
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
func (Prompt) Limit() time.Duration      { return shortLimit }
func (PingTargets) Limit() time.Duration { return health.LookupTimeout }
func (Resend) Limit() time.Duration      { return shortLimit }
func (PassNotices) Limit() time.Duration { return shortLimit }
func (ScanTasks) Limit() time.Duration   { return shortLimit }

func (ImportsRead) isResult()   {}
func (LookedUp) isResult()      {}
func (Pinged) isResult()        {}
func (SocketsRead) isResult()   {}
func (SpaceTold) isResult()     {}
func (TargetsPinged) isResult() {}
func (Resent) isResult()        {}
func (TasksScanned) isResult()  {}
