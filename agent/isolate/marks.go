package isolate

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// A mark is a file that a child keeps locked while it is in a call. The kernel keeps the lock for as long as the child
// exists, which is how a later agent learns of a call that outlived this one.

func markName(id string) string {
	sum := sha256.Sum256([]byte(id))
	return fmt.Sprintf("%x", sum[:12])
}

// unnamedCall stands for a call whose mark is empty, as those of the first release are.
func unnamedCall(mark string) string { return "an earlier agent's call " + mark }

// lock marks a call as under way.
func lock(dir, id string) (unlock func(), err error) {
	if dir == "" {
		return func() {}, nil
	}
	path := filepath.Join(dir, markName(id))
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		// A full or missing directory must not stop the work; the pool still guards this agent's own calls.
		return func() {}, nil
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		_ = file.Close()
		return nil, fmt.Errorf("%s: %w", id, ErrBusy)
	}
	// Without its text the mark still works.
	_ = json.NewEncoder(file).Encode(snapshot.StuckChild{Call: id, PID: os.Getpid(), Since: time.Now()})
	return func() {
		_ = os.Remove(path)
		_ = file.Close()
	}, nil
}

// inheritedCall is a call that an earlier agent started.
type inheritedCall struct {
	snapshot.StuckChild
	mark *os.File
}

// openMarks returns a call for each mark in dir, also for those that have ended.
func openMarks(dir string) []inheritedCall {
	entries, _ := os.ReadDir(dir) // No directory, no marks.
	var calls []inheritedCall
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			continue
		}
		mark, err := os.Open(filepath.Join(dir, entry.Name()))
		if err != nil {
			continue
		}
		call := inheritedCall{mark: mark}
		if json.NewDecoder(mark).Decode(&call.StuckChild) != nil {
			call.StuckChild = snapshot.StuckChild{Call: unnamedCall(entry.Name()), Since: info.ModTime()}
		}
		calls = append(calls, call)
	}
	return calls
}

// dropEnded keeps the calls whose marks are still locked, and closes the others' marks.
func dropEnded(calls []inheritedCall) []inheritedCall {
	var left []inheritedCall
	for _, call := range calls {
		err := unix.Flock(int(call.mark.Fd()), unix.LOCK_SH|unix.LOCK_NB)
		if errors.Is(err, unix.EWOULDBLOCK) {
			left = append(left, call)
			continue
		}
		// A child that is being started has a copy of the descriptor, so closing alone may not unlock it.
		_ = unix.Flock(int(call.mark.Fd()), unix.LOCK_UN)
		_ = call.mark.Close()
	}
	return left
}
