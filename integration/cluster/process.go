package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// startTimeout is far above the usual few seconds, for machines that are busy emulating guests.
const startTimeout = 5 * time.Minute

type process struct {
	name  string
	log   string
	cmd   *exec.Cmd
	ended chan struct{}
}

func (c *Cluster) spawn(name string, flags []string) (*process, error) {
	program, err := exec.LookPath(name)
	if err != nil {
		return nil, fmt.Errorf("%w; `make test` installs it", err)
	}
	p := &process{name: name, log: c.path(name + ".log"), cmd: c.network.Command(program, flags...), ended: make(chan struct{})}
	log, err := os.OpenFile(p.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	p.cmd.Stdout, p.cmd.Stderr = log, log
	// Trade memory for CPU, which is what a test machine lacks.
	p.cmd.Env = append(p.cmd.Environ(), "GOGC=400", "GOMEMLIMIT=3GiB")
	if p.cmd.SysProcAttr == nil {
		p.cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	p.cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL

	started := make(chan error)
	go func() {
		// The death signal follows the thread that forked, so that thread must outlive the child.
		runtime.LockOSThread()
		defer close(p.ended)
		err := p.cmd.Start()
		started <- err
		if err == nil {
			_ = p.cmd.Wait()
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	return p, nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.ended
}

// waitFor polls until check passes, and gives up at once if one of the programs ends.
func (c *Cluster) waitFor(what string, check func() error) error {
	deadline := time.Now().Add(startTimeout)
	for {
		err := check()
		if err == nil {
			return nil
		}
		for _, p := range append([]*process{c.apiServer}, c.others...) {
			if p == nil {
				continue
			}
			select {
			case <-p.ended:
				return fmt.Errorf("%s ended (%s):\n%s", p.name, p.cmd.ProcessState, tail(p.log))
			default:
			}
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %s for %s: %w\n%s", startTimeout, what, err, c.Logs())
		}
		time.Sleep(200 * time.Millisecond)
	}
}

func tail(path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return strings.Join(lines[max(0, len(lines)-8):], "\n")
}
