package rig

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/lustre-agent/lustre-agent/agent/sim"
	"github.com/lustre-agent/lustre-agent/integration/lab"
)

// SimulatedServer is an address on the simulated node's own subnet.
const SimulatedServer = "192.0.2.1"

// SimulatedNode runs the agent on this machine with --simulate. It needs no root.
type SimulatedNode struct {
	// World is the kernel and the servers that the agent sees.
	World *sim.Node

	program, dir, address string
	agent                 *os.Process
	exited                chan struct{}
}

// Simulate makes a simulated node in an empty directory.
func Simulate(program, dir string) (*SimulatedNode, error) {
	n := &SimulatedNode{program: program, dir: dir}
	var err error
	n.World, err = sim.Open(n.worldDir())
	return n, err
}

func (n *SimulatedNode) worldDir() string { return filepath.Join(n.dir, "node") }
func (n *SimulatedNode) logPath() string  { return filepath.Join(n.dir, "agent.log") }

func (n *SimulatedNode) arguments(args ...string) []string {
	return slices.Concat(args, []string{"--simulate-dir", n.worldDir()})
}

// Command implements [Node].
func (n *SimulatedNode) Command(ctx context.Context, args ...string) (lab.Result, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, n.program, n.arguments(args...)...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return lab.Result{}, err
	}
	return lab.Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: cmd.ProcessState.ExitCode()}, ctx.Err()
}

// ConfigPath implements [Node].
func (n *SimulatedNode) ConfigPath() string { return filepath.Join(n.dir, "config.yaml") }

// WriteConfig implements [Node].
func (n *SimulatedNode) WriteConfig(_ context.Context, text string) error {
	return os.WriteFile(n.ConfigPath(), []byte(text), 0o644)
}

// Start implements [Node].
func (n *SimulatedNode) Start(_ context.Context, flags ...string) error {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	n.address = free.Addr().String()
	free.Close()
	log, err := os.OpenFile(n.logPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(n.program, n.arguments(append([]string{"run", "--listen", n.address}, flags...)...)...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	n.agent, n.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	return nil
}

// Stop implements [Node].
func (n *SimulatedNode) Stop(ctx context.Context, signal syscall.Signal) error {
	if n.agent == nil {
		return errors.New("no agent was started")
	}
	if err := n.agent.Signal(signal); err != nil {
		return err
	}
	select {
	case <-n.exited:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close kills the agent if it runs.
func (n *SimulatedNode) Close() { _ = n.Stop(context.Background(), syscall.SIGKILL) }

// Log implements [Node].
func (n *SimulatedNode) Log() string {
	text, _ := os.ReadFile(n.logPath()) // absent before the first start
	return string(text)
}

// HTTP implements [Node].
func (n *SimulatedNode) HTTP() (string, *http.Client) {
	return "http://" + n.address, http.DefaultClient
}

// CutOff implements [Node].
func (n *SimulatedNode) CutOff(server string) (func() error, error) {
	heal := func() error { return n.World.Change(func(s *sim.State) { delete(s.Outages, server) }) }
	return heal, n.World.Change(func(s *sim.State) { s.Outages[server] = sim.Blackhole })
}
