// Package lab runs Debian's kernel with systemd in QEMU guests, on networks that have no way out.
//
// A [Lab] is a network namespace, a shared directory and the guests in them. Any number can run side by side,
// and each cleans up after itself even if its process is killed. It needs root, but not KVM.
//
// Functions that take a testing.TB fail the test; the others return errors.
package lab

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/lustre-agent/lustre-agent/integration/lab/wire"
)

// SharedDir is where guests see [Lab.Dir].
const SharedDir = wire.SharedDir

// keeperScript holds the network namespace until its input ends, which it does however the lab's process goes.
// It then kills what runs in the namespace, and removes the lab's directory.
const keeperScript = `trap '' HUP INT TERM
read -r _
for p in /proc/[0-9]*; do
	case ${p#/proc/} in $$ | $PPID) continue ;; esac
	[ "$p/ns/net" -ef /proc/$$/ns/net ] && kill -KILL "${p#/proc/}"
done
rm -rf "$1" || { sleep 1; rm -rf "$1"; }`

// Lab is a set of guests and their networks. Its methods may be called concurrently.
type Lab struct {
	dir      string
	keeper   *exec.Cmd
	lifeline io.Closer
	daemon   func() (string, error)

	mu        sync.Mutex
	guests    []*Guest
	addresses map[int]int // for each network, how many are taken
	faults    int
}

// Open makes a lab with no guests.
func Open() (*Lab, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("the lab needs root, for its network namespace and its disk images")
	}
	dir, err := os.MkdirTemp("", "lustre-lab-")
	if err != nil {
		return nil, err
	}
	l := &Lab{
		dir:       dir,
		keeper:    exec.Command("sh", "-c", keeperScript, "lab-keeper", dir),
		daemon:    sync.OnceValues(func() (string, error) { return Build("integration/lab/guestd") }),
		addresses: map[int]int{},
	}
	l.keeper.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Setsid: true}
	if l.lifeline, err = l.keeper.StdinPipe(); err == nil {
		err = l.keeper.Start()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("make a network namespace: %w", err), os.Remove(dir))
	}
	if err := errors.Join(os.Mkdir(l.Dir(), 0o755), l.startNetwork()); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// Close kills the guests and the programs in the lab's namespace, and removes the lab's files.
func (l *Lab) Close() error {
	return errors.Join(l.lifeline.Close(), l.keeper.Wait())
}

// Dir is the host's side of the directory that every guest has at [SharedDir].
func (l *Lab) Dir() string { return filepath.Join(l.dir, "shared") }

// Share copies a file or a directory of the host into [Lab.Dir], and returns its path in the guests.
func (l *Lab) Share(path string) (string, error) {
	dir, err := os.MkdirTemp(l.Dir(), "share-")
	if err != nil {
		return "", err
	}
	name := filepath.Base(path)
	return filepath.Join(SharedDir, filepath.Base(dir), name),
		runAll([]string{"cp", "-aH", "--no-target-directory", path, filepath.Join(dir, name)})
}

// Guests lists the guests in the order in which they were made.
func (l *Lab) Guests() []*Guest {
	l.mu.Lock()
	defer l.mu.Unlock()
	return append([]*Guest(nil), l.guests...)
}
