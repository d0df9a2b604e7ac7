package modules

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/lustre-agent/lustre-agent/agent/jsonfile"
)

// store holds bundles by the digests of their content: pulled images, and copies of the sets that worked.
// The two never share a file, so that one can stand in for the other if a file rots. It is safe for concurrent use.
type store struct {
	dir, hostRoot string

	// mu keeps a tree from being collected between its arrival and the record that names it.
	mu sync.Mutex
	// building are the names of the directories that are being filled.
	building map[string]bool
}

func newStore(dir, hostRoot string) *store {
	return &store{dir: dir, hostRoot: hostRoot, building: map[string]bool{}}
}

func treeName(digest string) string { return filepath.Base(strings.ReplaceAll(digest, ":", "-")) }

// tree returns where a bundle is, if the store has it.
func (s *store) tree(digest string) string { return filepath.Join(s.dir, treeName(digest)) }

// add has fill make a bundle in an empty directory and give its digest. Once the bundle is safe on the disk,
// add calls record, which must note it where collect's caller will look.
func (s *store) add(fill func(dir string) (digest string, err error), record func(digest string) error) error {
	partial, err := s.begin()
	if err != nil {
		return err
	}
	defer s.end(partial)
	digest, err := fill(partial)
	if err != nil {
		return err
	}
	if err := s.seal(partial); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// What is there already may have rotted. It is moved aside, since removing it takes a while.
	_ = os.Rename(s.tree(digest), partial+"-replaced")
	if err := errors.Join(os.Rename(partial, s.tree(digest)), jsonfile.Sync(s.dir)); err != nil {
		return err
	}
	return record(digest)
}

func (s *store) begin() (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return "", err
	}
	partial, err := os.MkdirTemp(s.dir, "partial-")
	s.building[filepath.Base(partial)] = true
	return partial, err
}

func (s *store) end(partial string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.building, filepath.Base(partial))
	// What stays is collected later.
	_ = os.RemoveAll(partial)
	_ = os.RemoveAll(partial + "-replaced")
}

// seal labels a new bundle's files and writes them to the disk.
func (s *store) seal(dir string) error {
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		labelAhead(s.hostRoot, path)
		return jsonfile.Sync(path)
	})
}

// collect removes every bundle but those whose digests inUse returns. What it cannot remove waits for the next time.
func (s *store) collect(inUse func() (digests []string)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stays := map[string]bool{}
	for _, digest := range inUse() {
		stays[treeName(digest)] = true
	}
	entries, _ := os.ReadDir(s.dir)
	for _, entry := range entries {
		if !stays[entry.Name()] && !s.building[entry.Name()] {
			_ = os.RemoveAll(filepath.Join(s.dir, entry.Name()))
		}
	}
}

// treeOf returns the name of the bundle that a file is in, or "" if it is not the store's.
func (s *store) treeOf(path string) string {
	rest, inside := strings.CutPrefix(path, s.dir+"/")
	if !inside {
		return ""
	}
	name, _, _ := strings.Cut(rest, "/")
	return name
}

// collectGarbage removes the images and the copies that nothing needs any more.
func (p *pass) collectGarbage(kernels []target) {
	named := p.images.names(p.wanted.Bundles, append(kernels, p.running()))
	p.store.collect(func() []string {
		digests := p.images.prune(named)
		for _, kept := range p.kept.Sets {
			digests = append(digests, kept.Digest)
		}
		// What is loaded may still have to be copied, though its tag has moved.
		if current := p.state.Current; current != nil {
			for _, f := range current.Files {
				digests = append(digests, p.store.treeOf(f.Path))
			}
		}
		return digests
	})
}
