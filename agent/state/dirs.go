package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// Dirs are the agent's two directories, as this process sees them.
type Dirs struct{ Lasting, Run string }

// Store is both records.
type Store struct {
	Lasting *File[Lasting]
	Boot    *File[Boot]
	// Restarted means that an agent has run before in this boot.
	Restarted bool
}

// Records returns the paths of the lasting record and of the boot's.
func (d Dirs) Records() [2]string {
	return [2]string{filepath.Join(d.Lasting, "state.json"), filepath.Join(d.Run, "boot.json")}
}

// Open reads the records, and drops what an earlier boot left.
func (d Dirs) Open(bootID string, readOnly bool) Store {
	store := Store{
		Lasting: Open[Lasting](d.Records()[0], readOnly),
		Boot:    Open[Boot](d.Records()[1], readOnly),
	}
	if store.Restarted = store.Boot.Get().BootID == bootID; !store.Restarted {
		store.Boot.Update(func(boot *Boot) { *boot = Boot{BootID: bootID} })
	}
	return store
}

// ErrLocked means that another agent runs on this node.
var ErrLocked = errors.New("another lustre-agent is running on this node")

func (d Dirs) lockPath() string { return filepath.Join(d.Run, "agent.lock") }

// Lock makes the caller the one agent that may change this node, until it closes the lock or dies.
func (d Dirs) Lock() (io.Closer, error) {
	if err := os.MkdirAll(filepath.Join(d.Run, CallsDir), 0o700); err != nil {
		return nil, fmt.Errorf("make the agent's run directory: %w", err)
	}
	file, err := os.OpenFile(d.lockPath(), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		_ = file.Close()
		if errors.Is(err, unix.EAGAIN) {
			return nil, ErrLocked
		}
		return nil, fmt.Errorf("lock %s: %w", d.lockPath(), err)
	}
	_ = os.Remove(d.statusPath())
	return file, nil
}

// Locked reports whether an agent runs. It takes no lock itself.
func (d Dirs) Locked() bool {
	file, err := os.Open(d.lockPath())
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}

func (d Dirs) statusPath() string { return filepath.Join(d.Run, "status.json") }

// statusFile is a snapshot, and when it was written by the clock that starts at boot and is never set.
type statusFile struct {
	*snapshot.Node
	MonotonicSeconds float64 `json:"monotonicSeconds"`
}

func monotonicSeconds() float64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // Every kernel has this clock.
	return time.Duration(now.Nano()).Seconds()
}

// WriteStatus leaves a snapshot for the commands that are run on the node.
func (d Dirs) WriteStatus(node *snapshot.Node) error {
	data, err := json.Marshal(statusFile{Node: node, MonotonicSeconds: monotonicSeconds()})
	if err == nil {
		err = writeAtomically(d.statusPath(), data)
	}
	if err != nil {
		// No snapshot is better than an old one.
		_ = os.Remove(d.statusPath())
	}
	return err
}

// ReadStatus returns the running agent's snapshot, or nil if there is none.
func (d Dirs) ReadStatus() *snapshot.Node {
	node, _ := d.ReadStatusAndAge()
	return node
}

// ReadStatusAndAge is [Dirs.ReadStatus], and says how long ago the snapshot was written, whatever the wall clock has done.
func (d Dirs) ReadStatusAndAge() (*snapshot.Node, time.Duration) {
	file := statusFile{Node: &snapshot.Node{}}
	data, err := os.ReadFile(d.statusPath())
	if err != nil || !d.Locked() || json.Unmarshal(data, &file) != nil {
		return nil, 0
	}
	if file.MonotonicSeconds == 0 {
		// An older agent wrote it.
		return file.Node, time.Since(file.Time).Abs()
	}
	return file.Node, time.Duration((monotonicSeconds() - file.MonotonicSeconds) * float64(time.Second)).Abs()
}

// Remove deletes both directories. It refuses while anything is left in the one that holds read-only mounts.
func (d Dirs) Remove() error {
	if err := os.Remove(filepath.Join(d.Lasting, MountsDir)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return errors.Join(os.RemoveAll(d.Lasting), os.RemoveAll(d.Run))
}

// MountsDir is the directory, inside the lasting one, that holds the read-only mounts.
const MountsDir = "mounts"

// CallsDir is the directory, inside the run one, in which children mark the calls that are under way.
const CallsDir = "calls"
