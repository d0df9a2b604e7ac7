package modules

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/jsonfile"
	"github.com/lustre-agent/lustre-agent/kmod/oci"
)

const (
	// maxSpareImages is how many images are kept beside those that the configuration names, for an edit that is undone.
	maxSpareImages = 8
	imageFormat    = 1
	imageFile      = "image.json"
)

// imageCache knows which of the store's bundles each reference stands for, and pulls in the background.
//
// It has a directory for each reference, with a record. The first release kept the modules there too. They are moved to
// the store, and a link in their place lets that release find them after a roll-back.
type imageCache struct {
	dir, hostRoot string
	store         *store
	// secretDir is where the chart mounts the pull secret.
	secretDir string
	log       *slog.Logger

	mu      sync.Mutex
	pulls   map[string]*pull
	changes uint64
	// urgent means that the node has no modules.
	urgent bool
}

// imageRecord says what a reference stood for when it was last pulled.
type imageRecord struct {
	Format    int    `json:"format"`
	Reference string `json:"reference"`
	Digest    string `json:"digest"`
}

func newImageCache(dir, hostRoot string, store *store, log *slog.Logger) *imageCache {
	return &imageCache{dir: dir, hostRoot: hostRoot, store: store, secretDir: "/secrets", log: log, pulls: map[string]*pull{}}
}

func (c *imageCache) home(name string) string {
	sum := sha256.Sum256([]byte(name))
	return filepath.Join(c.dir, hex.EncodeToString(sum[:12]))
}

// recordedDigest is empty if the directory has no record that can be read.
func recordedDigest(home string) string {
	var record imageRecord
	if readJSON(filepath.Join(home, imageFile), &record) != nil || record.Format != imageFormat {
		return ""
	}
	return record.Digest
}

// cached returns the digest and the directory of what was last pulled, or nothing.
func (c *imageCache) cached(name string, mayWrite bool) (digest, dir string) {
	if digest = recordedDigest(c.home(name)); digest == "" {
		return "", ""
	}
	dir = c.store.tree(digest)
	old := filepath.Join(c.home(name), treeName(digest))
	if info, err := os.Lstat(old); err == nil && info.IsDir() && (!mayWrite || c.moveToStore(name, digest, old) != nil) {
		dir = old
	}
	if stampOf(dir) == "" {
		return "", ""
	}
	return digest, dir
}

// moveToStore takes in an image that the first release pulled. Once the rename is done the record leads to the store,
// so an interruption loses nothing.
func (c *imageCache) moveToStore(name, digest, old string) error {
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	if err := errors.Join(os.MkdirAll(c.store.dir, 0o700), os.RemoveAll(c.store.tree(digest))); err != nil {
		return err
	}
	if err := os.Rename(old, c.store.tree(digest)); err != nil {
		return err
	}
	_ = c.link(name, digest) // Only a roll-back would miss it.
	return nil
}

// link makes a link to a bundle of the store, in place of any earlier image.
func (c *imageCache) link(name, digest string) error {
	home := c.home(name)
	earlier, _ := filepath.Glob(filepath.Join(home, "sha256-*")) // The pattern is valid.
	for _, path := range earlier {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	target, err := filepath.Rel(home, c.store.tree(digest))
	if err != nil {
		return err
	}
	return os.Symlink(target, filepath.Join(home, treeName(digest)))
}

// request is for the image that an entry of bundles names for one kernel.
type request struct {
	source, release string
	ref             oci.Reference
	// have is the digest of the copy that is cached, and haveOwn says that it was built for this very kernel.
	have    string
	haveOwn bool
}

// outcome is that of a fetch. A borrowed image is an older kernel's, for want of this one's.
type outcome struct{ changed, borrowed bool }

// fetch pulls an image, unless it still has the digest of the copy that is cached.
func (c *imageCache) fetch(ctx context.Context, r request) (outcome, error) {
	client := c.client(r.ref)
	ref, digest, err := client.Nearest(ctx, r.source, r.release)
	borrowed := ref.String() != r.ref.String()
	if err != nil || digest == r.have || borrowed && r.haveOwn {
		return outcome{borrowed: borrowed && !r.haveOwn}, err
	}
	name := r.ref.String()
	pull := func(dir string) (string, error) { return client.Pull(ctx, ref, runtime.GOARCH, dir) }
	err = c.store.add(pull, func(digest string) error {
		if err := jsonfile.WriteSynced(filepath.Join(c.home(name), imageFile), imageRecord{imageFormat, name, digest}); err != nil {
			return err
		}
		_ = c.link(name, digest) // Only a roll-back would miss it.
		c.log.Info("pulled modules", "image", ref.String(), "digest", digest)
		return nil
	})
	return outcome{changed: err == nil, borrowed: borrowed}, err
}

// names returns the references that a configuration's bundles stand for with these kernels.
func (c *imageCache) names(bundles []string, kernels []target) (names []string) {
	for _, bundle := range bundles {
		for _, kernel := range kernels {
			if ref, err := oci.ParseReference(bundle, kernel.Release); err == nil {
				names = append(names, ref.String())
			}
		}
	}
	return names
}

// prune forgets all references but the named ones and the few that were used last, and returns the digests of the rest.
func (c *imageCache) prune(named []string) (digests []string) {
	isNamed := map[string]bool{}
	for _, name := range named {
		isNamed[c.home(name)] = true
	}
	entries, _ := os.ReadDir(c.dir) // There is none before the first pull.
	var homes []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			homes = append(homes, info)
		}
	}
	slices.SortFunc(homes, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	spares := 0
	for _, info := range homes {
		home := filepath.Join(c.dir, info.Name())
		if !isNamed[home] {
			spares++
		}
		if isNamed[home] || spares <= maxSpareImages {
			digests = append(digests, recordedDigest(home))
		} else {
			_ = os.RemoveAll(home) // What stays waits for the next time.
		}
	}
	return digests
}

// touch notes that an image was used. Only the order of pruning rests on it.
func (c *imageCache) touch(name string) {
	now := time.Now()
	_ = os.Chtimes(c.home(name), now, now)
}
