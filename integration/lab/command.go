package lab

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"

	"github.com/lustre-agent/lustre-agent/integration/lab/wire"
)

// ErrGuestOff is the error of a command whose guest is off, or went off before it ended.
var ErrGuestOff = errors.New("the guest is off")

// Result is what a script printed, and how it ended.
type Result struct {
	Stdout, Stderr string
	// ExitCode is -1 if a signal killed the shell.
	ExitCode int
}

// ExitError is a script that failed.
type ExitError struct {
	Guest, Script string
	Result
}

func (e *ExitError) Error() string {
	return fmt.Sprintf("%s: %s: exit status %d\n%s", e.Guest, e.Script, e.ExitCode, lastLines(e.Stdout+e.Stderr, 40))
}

// Exec runs a script as root with `sh -e`. A script that fails is no error here.
// When ctx ends its process group is killed. What it starts with & lives on after it.
func (g *Guest) Exec(ctx context.Context, script string, input []byte) (Result, error) {
	reply, err := g.call(ctx, wire.Request{Action: wire.Run, Text: script, Data: input})
	return Result{string(reply.Stdout), string(reply.Stderr), reply.ExitCode}, err
}

// Run is like [Guest.Exec], and returns the standard output without surrounding blanks. A script that fails gives an [*ExitError].
func (g *Guest) Run(ctx context.Context, script string) (string, error) {
	return g.RunInput(ctx, script, nil)
}

// RunInput is [Guest.Run] with a standard input.
func (g *Guest) RunInput(ctx context.Context, script string, input []byte) (string, error) {
	result, err := g.Exec(ctx, script, input)
	if err == nil && result.ExitCode != 0 {
		err = &ExitError{g.Name, script, result}
	}
	return strings.TrimSpace(result.Stdout), err
}

// ReadFile reads a file in the guest. It starts no process there, so it is the cheapest way to poll.
func (g *Guest) ReadFile(ctx context.Context, path string) ([]byte, error) {
	reply, err := g.call(ctx, wire.Request{Action: wire.Read, Text: path})
	return reply.Stdout, err
}

// WriteFile writes a file in the guest, and makes its directory if need be.
func (g *Guest) WriteFile(ctx context.Context, path string, data []byte) error {
	_, err := g.call(ctx, wire.Request{Action: wire.Write, Text: path, Data: data})
	return err
}

// Install copies a file or a directory of the host to the guest's own disk, where programs start faster than from [SharedDir].
func (g *Guest) Install(ctx context.Context, hostPath, guestPath string) error {
	shared, err := g.lab.Share(hostPath)
	if err != nil {
		return err
	}
	_, err = g.Run(ctx, fmt.Sprintf("mkdir -p %s; cp -aT --remove-destination %s %s", Quote(filepath.Dir(guestPath)), Quote(shared), Quote(guestPath)))
	return errors.Join(err, runAll([]string{"rm", "-r", filepath.Join(g.lab.Dir(), filepath.Base(filepath.Dir(shared)))}))
}

// Quote makes text one word of a script.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

func (g *Guest) call(ctx context.Context, request wire.Request) (wire.Reply, error) {
	reply, err := wire.Reply{}, ErrGuestOff
	if m := g.machine.Load(); m != nil {
		reply, err = m.channel.call(ctx, request)
	}
	if err != nil {
		return reply, fmt.Errorf("%s: %s: %w", g.Name, request.Text, err)
	}
	return reply, nil
}

// channel matches the replies of a guest's daemon with the requests.
type channel struct {
	ready, closed chan struct{}
	requests      chan wire.Request

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan wire.Reply
}

func newChannel(conn io.ReadWriter) *channel {
	c := &channel{
		ready: make(chan struct{}), closed: make(chan struct{}),
		requests: make(chan wire.Request, 256), waiting: map[uint64]chan wire.Reply{},
	}
	go c.receive(gob.NewDecoder(conn))
	go c.send(gob.NewEncoder(conn))
	return c
}

func (c *channel) receive(in *gob.Decoder) {
	defer close(c.closed)
	if in.Decode(new(wire.Reply)) != nil {
		return
	}
	close(c.ready)
	for {
		var reply wire.Reply
		if in.Decode(&reply) != nil {
			return
		}
		c.mu.Lock()
		if waiter := c.waiting[reply.ID]; waiter != nil {
			waiter <- reply
		}
		delete(c.waiting, reply.ID)
		c.mu.Unlock()
	}
}

// send writes from a goroutine of its own, so that a guest that hangs holds no caller past its deadline.
func (c *channel) send(out *gob.Encoder) {
	for {
		select {
		case request := <-c.requests:
			if out.Encode(request) != nil {
				return
			}
		case <-c.closed:
			return
		}
	}
}

func (c *channel) call(ctx context.Context, request wire.Request) (wire.Reply, error) {
	answered := make(chan wire.Reply, 1)
	c.mu.Lock()
	c.lastID++
	request.ID = c.lastID
	c.waiting[request.ID] = answered
	c.mu.Unlock()
	for queue := c.requests; ; {
		select {
		case queue <- request:
			queue = nil
		case reply := <-answered:
			if reply.Failure != "" {
				return reply, errors.New(reply.Failure)
			}
			return reply, nil
		case <-c.closed:
			return wire.Reply{}, ErrGuestOff
		case <-ctx.Done():
			select {
			case c.requests <- wire.Request{ID: request.ID, Action: wire.Cancel}:
			default: // the guest has stopped reading
			}
			return wire.Reply{}, ctx.Err()
		}
	}
}
