package main

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/lustre-agent/lustre-agent/integration/lab/wire"
)

// serve answers the lab's requests, each in a goroutine of its own.
func serve() error {
	ports, err := filepath.Glob("/dev/vport*p1")
	if err != nil || len(ports) != 1 {
		return fmt.Errorf("want one virtio serial port, found %v", ports)
	}
	port, err := os.OpenFile(ports[0], os.O_RDWR, 0)
	if err != nil {
		return err
	}
	var (
		mu      sync.Mutex
		cancels = map[uint64]context.CancelFunc{}
		in      = gob.NewDecoder(bufio.NewReader(port))
		out     = gob.NewEncoder(port)
	)
	if err := out.Encode(wire.Reply{}); err != nil {
		return err
	}
	for {
		var request wire.Request
		if err := in.Decode(&request); err != nil {
			return err
		}
		mu.Lock()
		if request.Action == wire.Cancel {
			if cancel := cancels[request.ID]; cancel != nil {
				cancel()
			}
			mu.Unlock()
			continue
		}
		ctx, cancel := context.WithCancel(context.Background())
		cancels[request.ID] = cancel
		mu.Unlock()
		go func() {
			defer cancel()
			reply, err := answer(ctx, request)
			reply.ID = request.ID
			if err != nil {
				reply.Failure = err.Error()
			}
			mu.Lock()
			defer mu.Unlock()
			delete(cancels, request.ID)
			if err := out.Encode(reply); err != nil {
				log.Print(err)
			}
		}()
	}
}

func answer(ctx context.Context, request wire.Request) (wire.Reply, error) {
	switch request.Action {
	case wire.Read:
		data, err := os.ReadFile(request.Text)
		return wire.Reply{Stdout: data}, err
	case wire.Write:
		if err := os.MkdirAll(filepath.Dir(request.Text), 0o755); err != nil {
			return wire.Reply{}, err
		}
		return wire.Reply{}, os.WriteFile(request.Text, request.Data, 0o644)
	default:
		return runScript(ctx, request.Text, request.Data)
	}
}

// runScript gives the script files in memory and not pipes, so that what it leaves running in the background
// neither holds up the reply nor dies of SIGPIPE.
func runScript(ctx context.Context, script string, input []byte) (wire.Reply, error) {
	var files [3]*os.File
	for i := range files {
		fd, err := unix.MemfdCreate("lab", unix.MFD_CLOEXEC)
		if err != nil {
			return wire.Reply{}, err
		}
		files[i] = os.NewFile(uintptr(fd), "lab")
		defer files[i].Close()
	}
	if _, err := files[0].WriteAt(input, 0); err != nil {
		return wire.Reply{}, err
	}
	cmd := exec.CommandContext(ctx, "/bin/sh", "-ec", script)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = files[0], files[1], files[2]
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return unix.Kill(-cmd.Process.Pid, unix.SIGKILL) }
	if err := cmd.Run(); cmd.ProcessState == nil {
		return wire.Reply{}, err
	}
	stdout, outErr := io.ReadAll(io.NewSectionReader(files[1], 0, 1<<40))
	stderr, errErr := io.ReadAll(io.NewSectionReader(files[2], 0, 1<<40))
	return wire.Reply{Stdout: stdout, Stderr: stderr, ExitCode: cmd.ProcessState.ExitCode()}, errors.Join(outErr, errErr)
}
