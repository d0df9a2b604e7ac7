package modules

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/kmod"
	"github.com/lustre-agent/lustre-agent/kmod/oci"
)

const (
	// How often the sources are looked at for changes, while modules are missing and once they are in.
	eagerInterval = time.Second
	calmInterval  = 10 * time.Second
	// How long the findings stand when no change shows, with a fault and without.
	troubledLifetime = time.Minute
	calmLifetime     = time.Hour
	// maxStampedFiles keeps the look at a bundle cheap, however large it is.
	maxStampedFiles = 2000
)

// survey holds what was learnt from reading modules, until something that it rests on changes.
type survey struct {
	wanted          string
	stamp           [sha256.Size]byte
	images          uint64
	made, confirmed time.Time
	troubled        bool

	release        string
	kernel         *kmod.Kernel
	config         *kmod.Config
	offers         map[string]offer
	driverFaults   map[string]string
	restartedFor   string
	next           []snapshot.NextKernel
	bundleKernels  []string
	nextKnown      bool
	upgradePending bool
}

func (p *pass) refreshSurvey(eager bool) {
	now, key := p.now(), mode{p.acting, p.wanted.CheckOnly}
	s := p.surveys[key]
	p.survey = s
	// fmt prints maps in the order of their keys.
	wanted, images := fmt.Sprintf("%#v", p.wanted), p.images.generation()
	interval, lifetime := calmInterval, calmLifetime
	if eager {
		interval = eagerInterval
	}
	if s != nil && s.troubled {
		lifetime = troubledLifetime
	}
	standing := s != nil && s.wanted == wanted && s.images == images && now.Sub(s.made) < lifetime
	if standing && now.Sub(s.confirmed) < interval {
		return
	}
	stamp := p.stamp()
	if standing && stamp == s.stamp {
		s.confirmed = now
		return
	}
	p.survey = &survey{wanted: wanted, stamp: stamp, images: images, made: now, confirmed: now, offers: map[string]offer{}, driverFaults: map[string]string{}}
	p.surveys[key] = p.survey
	p.survey.release, _ = kmod.RunningRelease(p.HostRoot) // runningKernel reports the error.
	if s != nil {
		p.survey.restartedFor = s.restartedFor
	}
}

// stamp changes when a kernel, a module or modprobe's configuration is installed, replaced or removed.
func (p *pass) stamp() [sha256.Size]byte {
	h := sha256.New()
	fmt.Fprint(h, kmod.ReadPolicy(p.HostRoot), stampOf(p.onHost(stagedDeployment)))
	trees := p.onHost("/lib/modules")
	entries, _ := os.ReadDir(trees) // A host need not have the directory.
	for _, entry := range entries {
		tree := filepath.Join(trees, entry.Name())
		fmt.Fprint(h, tree, stampOf(tree), stampOf(filepath.Join(tree, "modules.dep")))
		parts, _ := os.ReadDir(tree) // It may not be a directory.
		for _, part := range parts {
			if name := part.Name(); part.IsDir() && name != "kernel" && name != "build" && name != "source" {
				stampFiles(h, filepath.Join(tree, name))
			}
		}
	}
	for _, dir := range kmod.ConfigDirs() {
		stampFiles(h, p.onHost(dir))
	}
	for _, source := range p.wanted.Bundles {
		if !oci.IsImage(source) {
			stampFiles(h, p.onHost(source))
		}
	}
	return [sha256.Size]byte(h.Sum(nil))
}

func stampFiles(w io.Writer, dir string) {
	files := 0
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if files++; files > maxStampedFiles {
			return fs.SkipAll
		}
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				fmt.Fprint(w, path, info.Size(), info.ModTime().UnixNano())
			}
		}
		return nil // What cannot be read is left out, and so changes the stamp once it can be.
	})
}

// onHost returns where this process finds a path of the host. It is empty if the path cannot be resolved.
func (m *Manager) onHost(path string) string { return resolve(m.HostRoot, path) }

func resolve(root, path string) string {
	resolved, _ := securejoin.SecureJoin(root, path)
	return resolved
}

func (p *pass) runningKernel() (kernel *kmod.Kernel, err error) {
	if p.survey.kernel == nil {
		p.survey.kernel, err = kmod.RunningKernel(p.HostRoot)
	}
	return p.survey.kernel, err
}

// config is the host's modprobe.d with the wanted parameters on top.
func (p *pass) config() (*kmod.Config, error) {
	if p.survey.config != nil {
		return p.survey.config, nil
	}
	config, err := kmod.ReadConfig(p.HostRoot)
	if err != nil {
		return nil, fmt.Errorf("read the host's modprobe.d: %w", err)
	}
	for module, parameters := range p.wanted.Parameters {
		for name, value := range parameters {
			config.Set(module, name, value)
		}
	}
	p.survey.config = config
	return config, nil
}
