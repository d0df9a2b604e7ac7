package modules

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/lustre-agent/lustre-agent/agent/internal/modset"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/kmod"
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
	wanted          Wanted
	stamp           [sha256.Size]byte
	images          uint64
	made, confirmed time.Time
	troubled        bool

	release       string
	offers        map[offerKey]modset.Offer
	driverFaults  map[string]string
	restartedFor  string
	next          []snapshot.NextKernel
	bundleKernels []string
	nextKnown     bool
}

type offerKey struct {
	source source
	target target
}

func (p *pass) refreshSurvey(eager bool) {
	now, key := p.now(), mode{p.acting, p.wanted.CheckOnly}
	s := p.surveys[key]
	p.survey = s
	images := p.images.generation(now)
	interval, lifetime := calmInterval, calmLifetime
	if eager {
		interval = eagerInterval
	}
	if s != nil && s.troubled {
		lifetime = troubledLifetime
	}
	standing := s != nil && reflect.DeepEqual(s.wanted, p.wanted) && s.images == images && now.Sub(s.made) < lifetime
	if standing && now.Sub(s.confirmed) < interval {
		return
	}
	stamp := p.stamp()
	if standing && stamp == s.stamp {
		s.confirmed = now
		return
	}
	p.survey = &survey{
		wanted: p.wanted, stamp: stamp, images: images, made: now, confirmed: now,
		offers: map[offerKey]modset.Offer{}, driverFaults: map[string]string{},
	}
	p.surveys[key] = p.survey
	p.survey.release, _ = kmod.RunningRelease(p.HostRoot) // Each offer reports the error.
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
	for _, dir := range p.wantedDirectories() {
		fmt.Fprint(h, p.listDirectory(dir).Stamp)
	}
	return [sha256.Size]byte(h.Sum(nil))
}

func stampFiles(w io.Writer, dir string) {
	walkFiles(dir, func(path string, info fs.FileInfo) { stampFile(w, path, info) })
}

func stampFile(w io.Writer, name string, info fs.FileInfo) {
	if !info.IsDir() {
		fmt.Fprint(w, name, info.Size(), info.ModTime().UnixNano())
	}
}

// walkFiles visits dir and what is in it, up to a limit.
func walkFiles(dir string, visit func(path string, info fs.FileInfo)) {
	files := 0
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if files++; files > maxStampedFiles {
			return fs.SkipAll
		}
		if err == nil {
			if info, err := entry.Info(); err == nil {
				visit(path, info)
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
