//go:build kernel

package claimdir

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lustre-agent/lustre-agent/agent/csi/beneath"
	"github.com/lustre-agent/lustre-agent/integration/ownmounts"
)

func TestMain(m *testing.M) {
	ownmounts.Enter()
	os.Exit(m.Run())
}

var (
	root   = Owner{}
	nobody = Owner{UID: 65534, GID: 65534}
	tenant = Owner{UID: 1500, GID: 1600}
)

type site struct {
	*testing.T
	Request
	parent, dir string
	// agent is who the file system takes the agent for. As nobody it has the rights of a squashed root.
	agent Owner
}

func newSite(t *testing.T, agent Owner) *site {
	runtime.LockOSThread()
	t.Cleanup(runtime.UnlockOSThread)
	s := &site{T: t, agent: agent, Request: Request{
		Mount:     beneath.Mount{Path: ownmounts.Tmpfs(t), Type: "tmpfs"},
		Directory: Directory{Parent: "k8s/claims", Name: "uid", Owner: &tenant, Mode: 0o2770, Bytes: 1 << 20},
		Slice:     time.Minute,
	}}
	s.parent = filepath.Join(s.Mount.Path, "k8s/claims")
	s.dir = filepath.Join(s.parent, "uid")
	s.must(os.Chown(s.Mount.Path, int(agent.UID), int(agent.GID)))
	return s
}

func withAndWithoutSquash(t *testing.T, test func(*site)) {
	t.Run("root", func(t *testing.T) { test(newSite(t, root)) })
	t.Run("squashed", func(t *testing.T) { test(newSite(t, nobody)) })
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) make() (made Made, err error) {
	err = s.agent.do(func() (err error) { made, err = makeDirectory(s.Request); return err })
	return made, err
}

func (s *site) handOut() {
	s.Helper()
	made, err := s.make()
	s.must(err)
	s.Directory.Inode = made.Inode
}

func (s *site) remove() (finished bool, err error) {
	err = s.agent.do(func() (err error) { finished, err = removeDirectory(s.Request); return err })
	return finished, err
}

func (s *site) wantEntries(dir string, want ...string) {
	s.Helper()
	entries, err := os.ReadDir(dir)
	s.must(err)
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Name())
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		s.Errorf("%s holds %q, want %q", dir, got, want)
	}
}

func (s *site) wantError(err error, words string) {
	s.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		s.Errorf("got %v, want an error with %q", err, words)
	}
}

func TestMakeGivesOwnerAndMode(t *testing.T) {
	withAndWithoutSquash(t, func(s *site) {
		first, err := s.make()
		s.must(err)
		again, err := s.make()
		s.must(err)
		var stat unix.Stat_t
		s.must(unix.Lstat(s.dir, &stat))
		if ownerOf(stat) != tenant || stat.Mode != unix.S_IFDIR|0o2770 || first.Inode != stat.Ino || again != first {
			s.Errorf("made %+v and then %+v; the directory has owner %v, mode %o, inode %d", first, again, ownerOf(stat), stat.Mode, stat.Ino)
		}
		if first.NoQuota == "" {
			s.Error("tmpfs has no Lustre quotas, yet the size is said to be enforced")
		}
		s.wantEntries(s.parent, "uid")
		s.wantError(tenant.do(func() error { return os.Rename(s.dir, s.dir+"2") }), "permission denied")
	})
}

func TestACrashInTheStageIsClearedAway(t *testing.T) {
	withAndWithoutSquash(t, func(s *site) {
		crash := func() {
			s.must(s.agent.do(func() error { return os.MkdirAll(filepath.Join(s.parent, ".uid.new", draftName), 0o711) }))
		}
		crash()
		if finished, err := s.remove(); !finished {
			s.Fatal(err)
		}
		s.wantEntries(s.parent)
		crash()
		s.handOut()
		s.wantEntries(s.parent, "uid")
	})
}

func TestAParentThatTenantsControlIsRefused(t *testing.T) {
	s := newSite(t, root)
	s.must(os.MkdirAll(s.dir, 0o755))
	s.must(os.Chmod(s.parent, 0o775))
	_, err := s.make()
	s.wantError(err, "has mode 0775")

	s.must(os.Chmod(s.parent, 0o755))
	s.must(os.Chown(s.parent, int(tenant.UID), 0))
	_, err = s.make()
	s.wantError(err, "belongs to UID 1500")
	s.wantEntries(s.parent, "uid")

	outside := t.TempDir()
	s.must(os.RemoveAll(s.parent))
	s.must(os.Symlink(outside, s.parent))
	_, err = s.make()
	s.wantError(err, "is a symbolic link")
	s.wantEntries(outside)
}

func TestASquashedRootIsToldWhatToPrepare(t *testing.T) {
	s := newSite(t, nobody)
	s.must(os.Chown(s.Mount.Path, 0, 0))
	_, err := s.make()
	s.wantError(err, "owned by the squash UID")
	if finished, err := s.remove(); !finished {
		t.Errorf("a directory that was never made cannot be given up: %v", err)
	}
}

func TestRemoveTakesTheTreeAndNothingElse(t *testing.T) {
	withAndWithoutSquash(t, func(s *site) {
		s.handOut()
		kept := filepath.Join(s.Mount.Path, "kept")
		s.must(os.MkdirAll(filepath.Join(kept, "data"), 0o777))
		s.must(os.Symlink(kept, filepath.Join(s.dir, "link")))
		locked := filepath.Join(s.dir, "other user's", "locked")
		s.must(os.MkdirAll(locked, 0o700))
		for i := range 3 * namesAtOnce {
			s.must(os.WriteFile(filepath.Join(locked, fmt.Sprint(i)), nil, 0))
		}
		s.must(os.Chown(filepath.Dir(locked), 1501, 1501))
		s.must(os.Chown(locked, 1502, 1502))
		s.must(os.Chmod(locked, 0))

		s.Slice = 0
		if finished, err := s.remove(); finished || err != nil {
			s.Errorf("with no time, remove = %v, %v; want unfinished", finished, err)
		}
		s.Slice = time.Minute
		for range 2 {
			if finished, err := s.remove(); !finished {
				s.Fatal(err)
			}
		}
		s.wantEntries(s.parent)
		s.wantEntries(kept, "data")
	})
}

func TestRemoveRefusesWhatItDidNotMake(t *testing.T) {
	for words, swap := range map[string]func(s *site, precious string) error{
		"is a symbolic link":   func(s *site, precious string) error { return os.Symlink(precious, s.dir) },
		"is not the directory": func(s *site, _ string) error { return os.MkdirAll(filepath.Join(s.dir, "data"), 0o755) },
		"is another mount": func(s *site, precious string) error {
			s.must(os.Rename(s.dir+".old", s.dir))
			s.must(os.Mkdir(filepath.Join(s.dir, "data"), 0o755))
			return unix.Mount(precious, filepath.Join(s.dir, "data"), "", unix.MS_BIND, "")
		},
		"directory not empty": func(s *site, _ string) error {
			s.Directory.Inode = 0
			return os.MkdirAll(filepath.Join(s.dir, "data"), 0o755)
		},
	} {
		t.Run(words, func(t *testing.T) {
			s := newSite(t, root)
			s.handOut()
			precious := filepath.Join(s.Mount.Path, "precious")
			s.must(os.MkdirAll(filepath.Join(precious, "data"), 0o755))
			s.must(os.Rename(s.dir, s.dir+".old"))
			s.must(swap(s, precious))
			_, err := s.remove()
			s.wantError(err, words)
			s.wantEntries(precious, "data")
			s.wantEntries(s.dir, "data")
		})
	}
}

func TestAMissingMountIsNotAMissingDirectory(t *testing.T) {
	s := newSite(t, root)
	s.handOut()
	for _, path := range []string{filepath.Join(s.Mount.Path, "k8s"), filepath.Join(s.Mount.Path, "absent")} {
		s.Mount.Path = path
		if finished, err := s.remove(); finished || err == nil {
			t.Errorf("with no mount at %s, remove = %v, %v", path, finished, err)
		}
	}
}
