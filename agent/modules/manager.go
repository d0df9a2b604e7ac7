// Package modules is the node's first stage: it gets one version of Lustre's kernel modules loaded, and says why not.
//
// Modules come from, in order: the kernel itself, the host's tree, each bundle, and the sets that worked before. The first
// source whose set fits the kernel, and matches what is already loaded, supplies all that is missing.
package modules

import (
	"context"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/internal/modset"
	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/kmod"
)

// Options configure a [Manager].
type Options struct {
	// HostRoot is the host's root directory, as this process sees it.
	HostRoot string
	// StateDir, as this process sees it, outlives a reboot. The manager uses "modules" within it.
	StateDir string
	// Pool runs the calls that may hang. Without one, nothing can be loaded.
	Pool *isolate.Pool
	Log  *slog.Logger
}

// Wanted is what the configuration asks for.
type Wanted struct {
	// CheckOnly leaves the loading to someone else. Nothing on the host is changed.
	CheckOnly bool
	// Bundles are directories on the host, or images.
	Bundles []string
	// PreferBundles puts them before the host's own modules.
	PreferBundles bool
	// TrustedCertificates are PEM. If there are any, one of their keys must have signed each module of a bundle.
	TrustedCertificates []string
	// Parameters are keyed by module and name. They win over the host's modprobe.d.
	Parameters map[string]map[string]string
	// Defaults are the parameters for a load where nobody has set them. Other defaults are no reason to load again.
	Defaults map[string]map[string]string
	// Drivers are the modules of the networks in use, such as ksocklnd.
	Drivers []string
}

// Layer is a part of the modules. LNet must be configured between the two, or the second starts it by itself.
type Layer int

// The values of [Layer].
const (
	// Network is libcfs, lnet, the drivers and what they depend on.
	Network Layer = iota
	// Client is obdclass, lustre and all between.
	Client
)

// Result is the state of a layer and of the one below it.
type Result struct {
	snapshot.Modules
	// Loaded are the modules that this call loaded, and did not remove again.
	Loaded []string
	// MissingDrivers do not spoil the verdict. Its impairments say why they are missing.
	MissingDrivers []string
	// Restart asks the caller to take the network layer down and start over, because another set may load.
	Restart bool
	// Undecided means that an image is still being pulled, so Pending is not the last word.
	Undecided bool
}

// Manager loads and unloads Lustre's modules. It is safe for concurrent use.
type Manager struct {
	Options
	dir    string
	store  *store
	images *imageCache
	trials *trials

	mu    sync.Mutex
	state *state
	kept  keptSets
	// directories are keyed by their paths on the host.
	directories map[string]directory
	// keepTried is the loaded set, once there has been a try to keep it. keepFailedAt is zero unless that failed.
	keepTried    *modset.Set
	keepFailedAt time.Time
	tookOverGood bool
	// surveys are kept apart, so that a caller that alternates does not start afresh each time.
	surveys map[mode]*survey
	// now is the clock, which tests move.
	now func() time.Time
	// insert loads modules into the kernel, which tests may not have.
	insert func(ctx context.Context, pool *isolate.Pool, key string, set kmod.Set) (loadResponse, error)
}

type mode struct{ acting, checkOnly bool }

// New returns a manager. It reads nothing yet.
func New(options Options) *Manager {
	if options.HostRoot == "" {
		options.HostRoot = "/"
	}
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	dir := filepath.Join(options.StateDir, "modules")
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	store := newStore(filepath.Join(dir, "store"), options.HostRoot)
	return &Manager{
		Options:     options,
		dir:         dir,
		store:       store,
		images:      newImageCache(filepath.Join(dir, "images"), options.HostRoot, store, options.Log),
		trials:      &trials{path: filepath.Join(dir, trialsFile), log: options.Log},
		directories: map[string]directory{},
		surveys:     map[mode]*survey{},
		now:         time.Now,
		insert:      loadCall.Do,
	}
}

// Ensure loads what is missing of a layer and of the one below. It calls own with the names before it loads any,
// and loads nothing if that fails. When all is loaded it costs a few reads of sysfs.
//
// If a set does not load, what was loaded of it is removed and the next source is tried, and at last the sets that
// worked before. An image is pulled in the background, and the verdict meanwhile is WaitingForModules.
func (m *Manager) Ensure(ctx context.Context, wanted Wanted, layer Layer, own func(names []string) error) Result {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.newPass(ctx, wanted, layer, !wanted.CheckOnly).ensure(own)
}

// Plan is [Manager.Ensure] without any change to the host. Loaded is what would be loaded.
func (m *Manager) Plan(ctx context.Context, wanted Wanted, layer Layer) Result {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.newPass(ctx, wanted, layer, false).ensure(nil)
}

// Parameter returns the value that a parameter has in the kernel, or else the one that the host's modprobe.d gives it.
func (m *Manager) Parameter(module, name string) (string, bool) {
	if value, ok := kmod.ReadParameter(m.HostRoot, module, name); ok {
		return value, true
	}
	config, err := kmod.ReadConfig(m.HostRoot)
	if err != nil {
		return "", false
	}
	value, ok := config.Settings(module)[name]
	return value, ok
}
