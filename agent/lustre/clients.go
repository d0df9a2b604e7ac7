package lustre

import (
	"cmp"
	"context"

	"github.com/lustre-agent/lustre-agent/agent/isolate"
)

// Clients is the real node's Lustre client. Every call runs in one of the pool's children:
// even a file that sends no request can wait on a lock while a mount comes or goes.
type Clients struct{ Pool *isolate.Pool }

type none = struct{}

type readRequest struct {
	Mount    Mount
	Detailed bool
}

type identifyRequest struct {
	Mount   Mount
	Claimed []Instance
}

type targetRequest struct {
	Mount  Mount
	Target Import
}

var (
	instancesCall = isolate.Register("instances", func(none) ([]Instance, error) { return hostTree().instances(), nil })
	readCall      = isolate.Register("read", func(r readRequest) (Client, error) { return hostTree().read(r.Mount, r.Detailed) })
	identifyCall  = isolate.Register("identify", func(r identifyRequest) (Instance, error) { return hostTree().identify(r.Mount, r.Claimed) }).ReadOnly()
	probeCall     = isolate.Register("probe", func(m Mount) (none, error) { return none{}, hostTree().probe(m) }).ReadOnly()
	spaceCall     = isolate.Register("space", space).ReadOnly()
	targetCall    = isolate.Register("target-space", func(r targetRequest) (Space, error) { return hostTree().targetSpace(r.Mount, r.Target) }).ReadOnly()
	reconnectCall = isolate.Register("reconnect", func(r targetsRequest) (none, error) { return none{}, hostTree().reconnect(r.Mount, r.Targets) })
	noticeCall    = isolate.Register("pass-notices", func(notices []Notice) (none, error) { return none{}, hostTree().pass(notices) })
	tuneCall      = isolate.Register("tune", func(t Tuning) ([]Outcome, error) { return hostTree().tune(t), nil })
	unwrittenCall = isolate.Register("unwritten", func(m Mount) (uint64, error) { return hostTree().unwritten(m) })
	flushCall     = isolate.Register("flush", func(m Mount) (none, error) { return none{}, hostTree().flush(m) })
	cutCall       = isolate.Register("cut", func(m Mount) (none, error) { return none{}, hostTree().cut(m) })
	scanCall      = isolate.Register("scan-tasks", func(none) (Scan, error) { return scanTasks(), nil })
)

type targetsRequest struct {
	Mount   Mount
	Targets []Import
}

// Instances lists every Lustre superblock on the node, also those that only a container still holds.
func (c Clients) Instances(ctx context.Context) ([]Instance, error) {
	return instancesCall.Do(ctx, c.Pool, "", none{})
}

// Identify finds a mount's instance, given its file system's name and the instances known to be other mounts'.
// It asks the mount itself, which needs the server, only if several are left. With no path it never does.
func (c Clients) Identify(ctx context.Context, m Mount, claimed []Instance) (Instance, error) {
	return identifyCall.Do(ctx, c.Pool, cmp.Or(m.Path, m.Instance.FSName), identifyRequest{m, claimed})
}

// Read returns a mount's connections. If the instance has gone, the error is [os.ErrNotExist].
func (c Clients) Read(ctx context.Context, m Mount, detailed bool) (Client, error) {
	return readCall.Do(ctx, c.Pool, m.Path, readRequest{m, detailed})
}

// Probe makes one metadata request that no cache can answer.
// With no path it asks through the device, and so never makes someone else's mount busy.
func (c Clients) Probe(ctx context.Context, key string, m Mount) error {
	_, err := probeCall.Do(ctx, c.Pool, key, m)
	return err
}

// Space asks for the whole file system's room, unless the mount's root belongs to a project; see [Space.Withheld].
func (c Clients) Space(ctx context.Context, m Mount) (Space, error) {
	return spaceCall.Do(ctx, c.Pool, m.Path, m)
}

// TargetSpace asks one target for its room. It refuses an idle one, which the request would wake.
func (c Clients) TargetSpace(ctx context.Context, m Mount, target Import) (Space, error) {
	return targetCall.Do(ctx, c.Pool, m.Path, targetRequest{m, target})
}

// Reconnect has disconnected targets try again now, each at the server that it is given.
// It leaves alone any that has connected meanwhile.
func (c Clients) Reconnect(ctx context.Context, m Mount, targets []Import) error {
	_, err := reconnectCall.Do(ctx, c.Pool, m.Path, targetsRequest{m, targets})
	return err
}

// Pass hands an MGS's notices to their imports. One that is already connected to the named start ignores its notice.
func (c Clients) Pass(ctx context.Context, notices []Notice) error {
	_, err := noticeCall.Do(ctx, c.Pool, "", notices)
	return err
}

// Tune writes the settings that differ, and reads them back.
func (c Clients) Tune(ctx context.Context, tuning Tuning) ([]Outcome, error) {
	return tuneCall.Do(ctx, c.Pool, tuning.Mount.Path, tuning)
}

// Unwritten returns how many bytes the superblock holds that its servers have not confirmed, those on their way too.
// It needs only m.Instance, and asks no server. If the instance has gone, the error is [os.ErrNotExist].
func (c Clients) Unwritten(ctx context.Context, m Mount) (uint64, error) {
	return unwrittenCall.Do(ctx, c.Pool, m.Instance.name(), m)
}

// Flush has the kernel write those bytes, and waits for the servers. With a path it keeps the mount busy meanwhile.
func (c Clients) Flush(ctx context.Context, m Mount) error {
	_, err := flushCall.Do(ctx, c.Pool, m.Instance.name(), m)
	return err
}

// Cut ends a superblock's connections for good, as a forced unmount does, and needs only its instance.
// Whatever waits for its servers then fails, and unwritten data is lost. Other superblocks are not touched.
func (c Clients) Cut(ctx context.Context, instance Instance) error {
	_, err := cutCall.Do(ctx, c.Pool, instance.name(), Mount{Instance: instance})
	return err
}

// ScanTasks finds the threads that sleep inside Lustre now.
func (c Clients) ScanTasks(ctx context.Context) (Scan, error) {
	return scanCall.Do(ctx, c.Pool, "", none{})
}
