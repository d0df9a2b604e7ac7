package isolate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

var (
	pidCall  = Register("pid", func(struct{}) (int, error) { return os.Getpid(), nil })
	failCall = Register("fail", func(text string) (string, error) { return "partial", fmt.Errorf("%s: %w", text, syscall.ENOENT) })
	hangCall = Register("hang", func(marker string) (struct{}, error) {
		err := os.WriteFile(marker, nil, 0o600)
		time.Sleep(time.Hour)
		return struct{}{}, err
	})
	exitCall = Register("exit", func(struct{}) (struct{}, error) { os.Exit(3); return struct{}{}, nil })
)

func TestMain(m *testing.M) {
	ServeIfChild()
	os.Exit(m.Run())
}

func newPool(t *testing.T, options Options) *Pool {
	pool := NewPool(options)
	t.Cleanup(pool.Close)
	return pool
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw: %s", what)
		}
	}
}

// hang starts a call that never returns, and waits until the child is inside it.
func hang(t *testing.T, pool *Pool, key string) (stop func() error) {
	t.Helper()
	marker := filepath.Join(t.TempDir(), "started")
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() {
		_, err := hangCall.Do(ctx, pool, key, marker)
		result <- err
	}()
	eventually(t, "the call starts", func() bool { _, err := os.Stat(marker); return err == nil })
	return func() error { cancel(); return <-result }
}

func TestOneChildServesCallAfterCall(t *testing.T) {
	pool := newPool(t, Options{})
	first, err1 := pidCall.Do(t.Context(), pool, "", struct{}{})
	second, err2 := pidCall.Do(t.Context(), pool, "", struct{}{})
	if err := errors.Join(err1, err2); err != nil || first != second || first == os.Getpid() {
		t.Errorf("calls ran in %d and %d (%v); want one child, not %d", first, second, err, os.Getpid())
	}
}

func TestErrorKeepsTextErrnoAndResponse(t *testing.T) {
	got, err := failCall.Do(t.Context(), newPool(t, Options{}), "", "open x")
	if got != "partial" || !errors.Is(err, os.ErrNotExist) || err.Error() != "open x: no such file or directory" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestHungCallBlocksOnlyItsOwnKey(t *testing.T) {
	pool := newPool(t, Options{})
	stop := hang(t, pool, "/a")
	if _, err := hangCall.Do(t.Context(), pool, "/a", ""); !errors.Is(err, ErrBusy) {
		t.Errorf("second call on /a: %v; want ErrBusy", err)
	}
	if _, err := pidCall.Do(t.Context(), pool, "/a", struct{}{}); err != nil {
		t.Errorf("another call: %v", err)
	}
	if err := stop(); !errors.Is(err, context.Canceled) {
		t.Errorf("hung call: %v; want its context's error", err)
	}
	eventually(t, "the killed child is forgotten", func() bool { return len(pool.Stuck()) == 0 })
	_ = hang(t, pool, "/a")()
}

func TestCallOfAnEarlierAgentIsNotStartedAgain(t *testing.T) {
	options := Options{LockDir: t.TempDir()}
	stop := hang(t, newPool(t, options), "/a")
	defer func() { _ = stop() }()
	if _, err := hangCall.Do(t.Context(), newPool(t, options), "/a", ""); !errors.Is(err, ErrBusy) {
		t.Errorf("got %v; want ErrBusy", err)
	}
}

func TestSlowChildIsDetached(t *testing.T) {
	detached := make(chan int, 1)
	stop := hang(t, newPool(t, Options{Detach: func(_ context.Context, pid int) error { detached <- pid; return nil }}), "")
	defer func() { _ = stop() }()
	if pid := <-detached; syscall.Kill(pid, 0) != nil {
		t.Errorf("detached %d, which is not a live process", pid)
	}
}

func TestPoolOutlivesACrashedChild(t *testing.T) {
	pool := newPool(t, Options{})
	if _, err := exitCall.Do(t.Context(), pool, "", struct{}{}); err == nil {
		t.Error("a child that exited gave no error")
	}
	if _, err := pidCall.Do(t.Context(), pool, "", struct{}{}); err != nil {
		t.Errorf("next call: %v", err)
	}
}

func TestAChildThatCouldNotBeDetachedIsTriedAgain(t *testing.T) {
	var tries atomic.Int32
	pool := newPool(t, Options{Detach: func(context.Context, int) error {
		if tries.Add(1) == 1 {
			return context.DeadlineExceeded
		}
		return nil
	}})
	stop := hang(t, pool, "a")
	eventually(t, "a second try", func() bool { return tries.Load() == 2 })
	_ = stop()
}

func TestStuckListsAnEarlierAgentsCallUntilItEnds(t *testing.T) {
	dir := t.TempDir()
	options := Options{LockDir: dir, LocalLockDir: dir}
	stop := hang(t, newPool(t, options), "/a")
	later := newPool(t, options)
	stopOwn := hang(t, later, "/b")
	defer func() { _ = stopOwn() }()

	stuck := later.Stuck()
	if len(stuck) != 1 || !hangCall.IsAmong(stuck, "/a") || hangCall.IsAmong(stuck, "/b") || stuck[0].PID == 0 {
		t.Errorf("Stuck() = %+v; want only the call on /a, with its process", stuck)
	}
	_ = stop()
	eventually(t, "the call is forgotten", func() bool { return len(later.Stuck()) == 0 })
}

func TestStuckKnowsACallByItsEmptyMark(t *testing.T) {
	dir := t.TempDir()
	mark, err := os.Create(filepath.Join(dir, markName("hang /a")))
	if err != nil {
		t.Fatal(err)
	}
	defer mark.Close()
	if err := syscall.Flock(int(mark.Fd()), syscall.LOCK_EX); err != nil {
		t.Fatal(err)
	}
	stuck := newPool(t, Options{LockDir: dir, LocalLockDir: dir}).Stuck()
	if !hangCall.IsAmong(stuck, "/a") || pidCall.IsAmong(stuck, "/a") {
		t.Errorf("Stuck() = %+v; want only hang on /a", stuck)
	}
}

func TestAReadOnlyCallThatIsGivenUpEndsToo(t *testing.T) {
	pool := newPool(t, Options{})
	marker := filepath.Join(t.TempDir(), "started")
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() {
		_, err := hangCall.ReadOnly().Do(ctx, pool, "/a", marker)
		result <- err
	}()
	eventually(t, "the call starts", func() bool { _, err := os.Stat(marker); return err == nil })
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v; want its context's error", err)
	}
	eventually(t, "the child ends", func() bool { return len(pool.Stuck()) == 0 })
}
