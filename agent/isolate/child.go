package isolate

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// child is the agent's end of one child process.
type child struct {
	process      *os.Process
	socket       *os.File
	in           *json.Decoder
	exited       chan struct{}
	started      time.Time
	idleSince    time.Time
	scoped       atomic.Bool
	interrupting atomic.Bool
}

func startChild(options Options) (*child, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("start a child: %w", err)
	}
	// Non-blocking, so that waiting for an answer takes no thread.
	nonblockErr := unix.SetNonblock(fds[0], true)
	ours, theirs := os.NewFile(uintptr(fds[0]), "child"), os.NewFile(uintptr(fds[1]), "agent")
	defer func() { _ = theirs.Close() }()

	// Standard output and error stay closed: a container runtime waits for everyone who holds them.
	cmd := &exec.Cmd{
		Path:       "/proc/self/exe",
		Args:       []string{ChildName},
		Dir:        "/",
		ExtraFiles: []*os.File{theirs},
		Env: []string{
			envChild + "=1", "GOMAXPROCS=1",
			envNamespace + "=" + options.MountNamespace,
			envLockDir + "=" + options.LockDir,
		},
	}
	if err = nonblockErr; err == nil {
		err = cmd.Start()
	}
	if err != nil {
		_ = ours.Close()
		return nil, fmt.Errorf("start a child: %w", err)
	}
	c := &child{process: cmd.Process, socket: ours, in: json.NewDecoder(ours), exited: make(chan struct{}), started: time.Now()}
	go func() {
		_ = cmd.Wait()
		close(c.exited)
	}()
	return c, nil
}

func (c *child) exchange(m message) (reply, error) {
	var answer reply
	if err := json.NewEncoder(c.socket).Encode(m); err != nil {
		return answer, err
	}
	err := c.in.Decode(&answer)
	return answer, err
}

func (c *child) kill() {
	_ = c.process.Kill()
	_ = c.socket.Close()
}

// interrupt hangs up, and kills the child at the first moment when that ends its call.
func (c *child) interrupt() {
	_ = c.socket.Close()
	if c.interrupting.Swap(true) {
		return
	}
	go func() {
		for !c.hasExited() && !Interrupt(c.process) {
			time.Sleep(interruptRetry)
		}
	}()
}

func (c *child) hasExited() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}
