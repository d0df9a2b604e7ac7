package prewarm

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// server answers the HSM ioctls for files on any file system, as Lustre 2.15 does.
type server struct {
	t  *testing.T
	mu sync.Mutex
	// The maps are keyed by inode number, which also serves as the FID.
	flags    map[uint64]uint32
	waiting  map[uint64]bool
	asked    map[uint64]int
	refuse   map[uint64]error
	requests int
	longest  int
	// answer is returned for a request after its files are queued.
	answer  error
	onState func()
}

func newServer(t *testing.T) *server {
	return &server{t: t, flags: map[uint64]uint32{}, waiting: map[uint64]bool{}, asked: map[uint64]int{}, refuse: map[uint64]error{}}
}

func (s *server) job(options Options) *Job {
	j := New(options)
	j.pollEvery, j.recheckEvery = time.Millisecond, 0
	j.kernel = kernel{ioctl: s.ioctl, fstatfs: func(_ int, fs *unix.Statfs_t) error {
		fs.Type = lustreMagic
		return nil
	}}
	return j
}

func (s *server) ioctl(fd int, request uintptr, argument unsafe.Pointer) error {
	stat, err := fstat(fd)
	if err != nil {
		return err
	}
	if (request == ioctlHSMRequest) != (stat.Mode&unix.S_IFMT == unix.S_IFDIR) {
		return unix.ENOTTY
	}
	if request == ioctlHSMState && s.onState != nil {
		s.onState()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch request {
	case ioctlHSMState:
		(*userState)(argument).flags = s.flags[stat.Ino]
	case ioctlPathToFID:
		(*fid)(argument).sequence = stat.Ino
	case ioctlHSMAction:
		if s.waiting[stat.Ino] {
			*(*currentAction)(argument) = currentAction{progress: progressWaiting, action: actionRestore}
		}
	case ioctlHSMRequest:
		return s.queue((*userRequest)(argument))
	}
	return nil
}

func (s *server) queue(request *userRequest) error {
	s.requests++
	for _, item := range request.items[:request.count] {
		inode := item.fid.sequence
		if err := s.refuse[inode]; err != nil {
			return err
		}
		if request.action != actionRestore || item.extent.length != math.MaxUint64 || s.waiting[inode] {
			s.t.Errorf("action %d, length %d, already waiting %v; want one restore of the whole file", request.action, item.extent.length, s.waiting[inode])
		}
		s.waiting[inode] = true
		s.asked[inode]++
	}
	s.longest = max(s.longest, len(s.waiting))
	return s.answer
}

// runCopytool ends queued restores until the test is over. Those of broken files fail.
func (s *server) runCopytool(broken ...uint64) {
	go func() {
		for s.t.Context().Err() == nil {
			time.Sleep(5 * time.Millisecond)
			s.mu.Lock()
			for inode := range s.waiting {
				if !slices.Contains(broken, inode) {
					s.flags[inode] &^= stateReleased
				}
			}
			clear(s.waiting)
			s.mu.Unlock()
		}
	}()
}

func (s *server) create(path string, flags uint32) (inode uint64) {
	s.t.Helper()
	var stat unix.Stat_t
	must(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(s.t, os.WriteFile(path, []byte("0123456789"), 0o600))
	must(s.t, unix.Stat(path, &stat))
	if flags != 0 {
		s.flags[stat.Ino] = flags
	}
	return stat.Ino
}

// mixedTree has 300 files in 7 directories, a third of them released.
func (s *server) mixedTree() string {
	const archived = 0x09
	dir := s.t.TempDir()
	for i := range 300 {
		s.create(fmt.Sprintf("%s/a%d/b%d/odd name\n%d", dir, i%2, i%4, i), []uint32{0, archived, archived | stateReleased}[i%3])
	}
	return dir
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, j *Job, paths ...string) Progress {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	must(t, j.Run(ctx, paths))
	return j.Progress()
}

func TestLayoutsMatchTheHeader(t *testing.T) {
	got := []uintptr{
		unsafe.Sizeof(fid{}), unsafe.Sizeof(userState{}), unsafe.Sizeof(currentAction{}), unsafe.Offsetof(currentAction{}.action),
		unsafe.Sizeof(userItem{}), unsafe.Offsetof(userItem{}.extent), unsafe.Offsetof(userRequest{}.count), unsafe.Offsetof(userRequest{}.items),
	}
	if want := []uintptr{16, 32, 24, 4, 32, 16, 16, 24}; !slices.Equal(got, want) {
		t.Errorf("sizes and offsets = %v; want %v", got, want)
	}
}

func TestQueuesExactlyTheReleasedFilesOnce(t *testing.T) {
	for _, parallel := range []int{1, 16} {
		s := newServer(t)
		dir, outside := s.mixedTree(), t.TempDir()
		unwanted := s.create(outside+"/file", stateReleased)
		must(t, os.Symlink(outside, dir+"/link"))
		must(t, os.Symlink(outside+"/file", dir+"/file-link"))
		must(t, unix.Mkfifo(dir+"/fifo", 0o600))

		got := run(t, s.job(Options{Parallel: parallel}), dir+"/a0", dir, dir+"/")
		want := Progress{Directories: 7, Files: 300, Released: 100, ReleasedBytes: 1000, Queued: 100}
		if got != want || s.requests != 2 {
			t.Errorf("first run: %+v in %d requests; want %+v in 2", got, s.requests, want)
		}
		for inode, flags := range s.flags {
			if want := flags&stateReleased != 0 && inode != unwanted; s.waiting[inode] != want {
				t.Errorf("file with flags %#x: queued = %v; want %v", flags, s.waiting[inode], want)
			}
		}

		want.Queued, want.AlreadyQueued = 0, 100
		if got := run(t, s.job(Options{Parallel: parallel}), dir); got != want || s.requests != 2 {
			t.Errorf("second run: %+v, %d requests in all; want %+v and no new request", got, s.requests, want)
		}
	}
}

func TestHardLinksAreAskedForOnce(t *testing.T) {
	s, dir := newServer(t), t.TempDir()
	s.create(dir+"/file", stateReleased)
	for i := range 99 {
		must(t, os.Link(dir+"/file", fmt.Sprint(dir, "/link", i)))
	}
	if got := run(t, s.job(Options{}), dir); got.Queued != 1 || got.AlreadyQueued != 99 {
		t.Errorf("%+v; want 1 queued and 99 already queued", got)
	}
}

func TestAPathMayBeAFileOrALink(t *testing.T) {
	s, dir := newServer(t), t.TempDir()
	s.create(dir+"/one", stateReleased)
	s.create(dir+"/other", stateReleased)
	s.create(dir+"/real/two", stateReleased)
	must(t, os.Symlink("real", dir+"/link"))
	t.Chdir(dir)
	if got := run(t, s.job(Options{}), "one", "link"); got.Queued != 2 || got.Files != 2 {
		t.Errorf("%+v; want 2 files, both queued", got)
	}
}

func TestDryRunQueuesNothing(t *testing.T) {
	s := newServer(t)
	if got := run(t, s.job(Options{DryRun: true, Wait: true}), s.mixedTree()); got.Released != 100 || s.requests != 0 {
		t.Errorf("%+v, %d requests; want 100 released and no request", got, s.requests)
	}
}

func TestABadPathStopsTheRunBeforeAnyRequest(t *testing.T) {
	s := newServer(t)
	dir := s.mixedTree()
	must(t, unix.Mkfifo(dir+"/fifo", 0o600))
	for path, want := range map[string]error{dir + "/absent": unix.ENOENT, "": unix.ENOENT, dir + "/fifo": errSpecialFile} {
		err := s.job(Options{}).Run(t.Context(), []string{dir, path})
		if _, ok := errors.AsType[*PathError](err); !ok || !errors.Is(err, want) || s.requests != 0 {
			t.Errorf("Run(%q) = %v after %d requests; want %v and none", path, err, s.requests, want)
		}
	}
	if err := New(Options{}).Run(t.Context(), []string{dir}); !errors.Is(err, errNotLustre) {
		t.Errorf("on the real kernel: %v; want %v", err, errNotLustre)
	}
}

func TestOneBadFileDoesNotHoldUpItsBatch(t *testing.T) {
	s := newServer(t)
	dir := s.mixedTree()
	s.refuse[s.create(dir+"/a0/refused", stateReleased)] = unix.EPERM
	s.refuse[s.create(dir+"/a1/removed", stateReleased)] = unix.ENOENT
	s.create(dir+"/lost", stateReleased|stateLost)
	failures := map[string]error{}
	got := run(t, s.job(Options{OnFailure: func(path string, err error) { failures[filepath.Base(path)] = err }}), dir)
	if got.Queued != 100 || len(s.waiting) != 100 || got.Failed != 2 || got.Vanished != 1 {
		t.Errorf("%+v, %d waiting; want 100 queued, 2 failed, 1 vanished", got, len(s.waiting))
	}
	if !errors.Is(failures["refused"], unix.EPERM) || !errors.Is(failures["lost"], errLost) {
		t.Errorf("failures = %v", failures)
	}
}

func TestNonBlockingRestorePolicyIsNoFailure(t *testing.T) {
	s := newServer(t)
	s.answer = unix.ENODATA
	if got := run(t, s.job(Options{}), s.mixedTree()); got.Queued != 100 || s.requests != 2 {
		t.Errorf("%+v in %d requests; want 100 queued in 2", got, s.requests)
	}
}

func TestAStoppedCoordinatorEndsTheRun(t *testing.T) {
	s, dir := newServer(t), t.TempDir()
	s.refuse[s.create(dir+"/file", stateReleased)] = unix.EAGAIN
	if err := s.job(Options{Wait: true}).Run(t.Context(), []string{dir}); !errors.Is(err, ErrNoCoordinator) {
		t.Errorf("Run = %v; want %v", err, ErrNoCoordinator)
	}
}

func TestWaitBoundsTheQueueAndGivesUpOnABrokenFile(t *testing.T) {
	s := newServer(t)
	dir := s.mixedTree()
	broken := s.create(dir+"/broken", stateReleased)
	s.runCopytool(broken)
	var failure error
	got := run(t, s.job(Options{Wait: true, Parallel: 2, MaxPending: 4, OnFailure: func(_ string, err error) { failure = err }}), dir)
	s.mu.Lock()
	defer s.mu.Unlock()
	if got.Restored != 100 || got.RestoredBytes != 1000 || got.Failed != 1 || !errors.Is(failure, errRestoreFailed) || s.asked[broken] != 3 {
		t.Errorf("%+v, %v, asked %d times; want 100 restored and one failure after 3 requests", got, failure, s.asked[broken])
	}
	if limit := 4 + 2*4; s.longest > limit {
		t.Errorf("the server's queue reached %d; want at most %d, MaxPending and a batch for each hand", s.longest, limit)
	}
}

func TestRunReturnsWhileACallIsStuck(t *testing.T) {
	s := newServer(t)
	ctx, cancel := context.WithCancel(t.Context())
	s.onState = func() {
		cancel()
		<-t.Context().Done()
	}
	if err := s.job(Options{}).Run(ctx, []string{s.mixedTree()}); !errors.Is(err, context.Canceled) {
		t.Errorf("Run = %v; want %v", err, context.Canceled)
	}
}

func TestMemoryDoesNotGrowWithADirectory(t *testing.T) {
	const files = 20_000
	s, dir := newServer(t), t.TempDir()
	s.create(dir+"/file", stateReleased)
	for i := range files {
		must(t, os.Link(dir+"/file", fmt.Sprintf("%s/%0200d", dir, i)))
	}
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	var mu sync.Mutex
	var calls, growth int64
	before := heap()
	s.onState = func() {
		mu.Lock()
		defer mu.Unlock()
		if calls++; calls%2000 == 0 {
			growth = max(growth, heap()-before)
		}
	}
	// The names alone take 4 MB.
	if got := run(t, s.job(Options{}), dir); got.Released != files+1 || growth > 1<<20 {
		t.Errorf("%d files grew the heap by %d bytes; want %d files in under 1 MiB", got.Released, growth, files+1)
	}
}
