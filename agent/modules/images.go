package modules

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/jsonfile"
	"github.com/lustre-agent/lustre-agent/kmod"
	"github.com/lustre-agent/lustre-agent/kmod/oci"
)

const (
	pullDeadline = 15 * time.Minute
	// pullPatience is how long a call waits for a pull that it has just started.
	pullPatience = time.Second
	// A failed pull is tried again after firstPullRetry, doubling up to maxPullRetry.
	firstPullRetry = 5 * time.Second
	maxPullRetry   = 5 * time.Minute
	// tagLifetime is how long a tag is taken not to have moved.
	tagLifetime = time.Hour
	// maxCachedImages leaves room for a few bundles, each for the running kernel and the next.
	maxCachedImages = 8
	imageFormat     = 1
)

// imageCache keeps the modules of images on the host, one directory for each reference, and pulls in the background.
type imageCache struct {
	dir, hostRoot string
	// secretDir is where the chart mounts the pull secret.
	secretDir string
	log       *slog.Logger

	mu      sync.Mutex
	pulls   map[string]*pull
	changes uint64
}

// pull is the latest attempt on one reference.
type pull struct {
	cancel    context.CancelFunc
	done      chan struct{}
	err       error
	failures  int
	notBefore time.Time
	// announced is set once the end of the wait for a retry has renewed the survey.
	announced bool
	discarded bool
}

// imageRecord names the directory that holds what a reference stood for when it was last pulled.
type imageRecord struct {
	Format    int    `json:"format"`
	Reference string `json:"reference"`
	Digest    string `json:"digest"`
}

// cachedImage has a directory, or else a problem.
type cachedImage struct {
	name, dir string
	problem   *kmod.Problem
	pulling   bool
}

func newImageCache(dir, hostRoot string, log *slog.Logger) *imageCache {
	return &imageCache{dir: dir, hostRoot: hostRoot, secretDir: "/secrets", log: log, pulls: map[string]*pull{}}
}

// generation changes when get may have something new to say or to do.
func (c *imageCache) generation() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.pulls {
		if p.done == nil && !p.announced && time.Now().After(p.notBefore) {
			p.announced = true
			c.changes++
		}
	}
	return c.changes
}

func (c *imageCache) home(name string) string {
	sum := sha256.Sum256([]byte(name))
	return filepath.Join(c.dir, hex.EncodeToString(sum[:12]))
}

func digestDir(home, digest string) string {
	return filepath.Join(home, filepath.Base(strings.ReplaceAll(digest, ":", "-")))
}

// cached returns the digest and the directory of what was last pulled, or nothing.
func (c *imageCache) cached(name string) (digest, dir string) {
	var record imageRecord
	if readJSON(filepath.Join(c.home(name), "image.json"), &record) != nil || record.Format != imageFormat {
		return "", ""
	}
	if dir = digestDir(c.home(name), record.Digest); stampOf(dir) == "" {
		return "", ""
	}
	return record.Digest, dir
}

// get answers from the cache if it can, so that a reboot needs no registry.
func (c *imageCache) get(source, release string, mayPull bool) cachedImage {
	ref, err := oci.ParseReference(source, release)
	if err != nil {
		return cachedImage{problem: &kmod.Problem{Reason: kmod.NoModulesForKernel, Module: "lustre", Message: err.Error(), Fix: "correct modules.bundles"}}
	}
	image := cachedImage{name: ref.String()}
	var digest string
	digest, image.dir = c.cached(image.name)
	if mayPull && image.dir != "" {
		now := time.Now()
		_ = os.Chtimes(c.home(image.name), now, now) // Only the order of pruning rests on it.
	}
	if mayPull && (image.dir == "" || !ref.Pinned()) {
		if started := c.start(ref, digest); started != nil && image.dir == "" {
			select {
			case <-started:
				_, image.dir = c.cached(image.name)
			case <-time.After(pullPatience):
			}
		}
	}
	if image.dir != "" {
		return image
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	switch p := c.pulls[image.name]; {
	case !mayPull:
		image.problem = &kmod.Problem{Reason: waiting, Message: image.name + " would have to be pulled first", Fix: "let the agent run, and it pulls the image"}
		image.pulling = true
	case p == nil || p.err == nil:
		image.problem = &kmod.Problem{Reason: waiting, Message: "pulling " + image.name, Fix: "wait for the registry"}
		image.pulling = true
	case errors.Is(p.err, fs.ErrNotExist):
		image.problem = oci.Absent(ref, release, p.err)
	default:
		image.problem = c.pullProblem(image.name, p.err)
	}
	return image
}

// start begins a pull if one is due, and returns a channel that closes at its end. have is the cached digest.
func (c *imageCache) start(ref oci.Reference, have string) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.pulls[ref.String()]
	if p == nil {
		p = &pull{}
		c.pulls[ref.String()] = p
	}
	if p.done != nil || time.Now().Before(p.notBefore) && (have != "" || p.err != nil) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), pullDeadline)
	done := make(chan struct{})
	p.cancel, p.done = cancel, done
	go func() {
		defer close(done)
		defer cancel()
		changed, err := c.fetch(ctx, ref, have)
		if changed {
			debug.FreeOSMemory()
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		wait := tagLifetime
		if p.err, p.done, p.announced = err, nil, false; err == nil {
			p.failures = 0
		} else if c.log.Warn("cannot pull modules", "image", ref.String(), "error", err); have == "" {
			wait = min(firstPullRetry<<min(p.failures, 10), maxPullRetry)
			p.failures++
		}
		p.notBefore = time.Now().Add(wait/2 + rand.N(wait/2)) // Spread, for all nodes ask the same registry.
		if changed || have == "" {
			c.changes++
		}
	}()
	return done
}

func (c *imageCache) fetch(ctx context.Context, ref oci.Reference, have string) (changed bool, err error) {
	client := c.client(ref)
	if have != "" {
		if digest, err := client.Digest(ctx, ref); err != nil || digest == have {
			return false, err
		}
	}
	home := c.home(ref.String())
	partial := filepath.Join(home, "partial")
	if err := errors.Join(os.RemoveAll(partial), os.MkdirAll(home, 0o700)); err != nil {
		return false, err
	}
	defer os.Remove(home) // It goes only if it is empty.
	defer os.RemoveAll(partial)
	digest, err := client.Pull(ctx, ref, runtime.GOARCH, partial)
	if err != nil {
		return false, err
	}
	_ = filepath.WalkDir(partial, func(path string, _ fs.DirEntry, _ error) error {
		labelAhead(c.hostRoot, path)
		return nil
	})
	dir := digestDir(home, digest)
	if err := errors.Join(os.RemoveAll(dir), os.Rename(partial, dir)); err != nil {
		return false, err
	}
	if err := jsonfile.Write(filepath.Join(home, "image.json"), imageRecord{imageFormat, ref.String(), digest}); err != nil {
		return false, err
	}
	c.log.Info("pulled modules", "image", ref.String(), "digest", digest)
	// What a moved tag stood for before is kept too, since that may be what is loaded.
	removeOldest(home, 2)
	removeOldest(c.dir, maxCachedImages)
	return true, nil
}

// removeOldest leaves the newest subdirectories of dir. What it cannot remove waits for the next time.
func removeOldest(dir string, keep int) {
	entries, _ := os.ReadDir(dir)
	var dirs []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.IsDir() {
			dirs = append(dirs, info)
		}
	}
	slices.SortFunc(dirs, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, old := range dirs[min(keep, len(dirs)):] {
		_ = os.RemoveAll(filepath.Join(dir, old.Name()))
	}
}

// discard drops a damaged image so that it is pulled again. It does so once: the damage may be the registry's too.
func (c *imageCache) discard(image cachedImage) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pulls[image.name] == nil {
		c.pulls[image.name] = &pull{}
	}
	p := c.pulls[image.name]
	if p.discarded {
		return false
	}
	p.discarded, p.notBefore = true, time.Time{}
	c.changes++
	return os.RemoveAll(image.dir) == nil
}
