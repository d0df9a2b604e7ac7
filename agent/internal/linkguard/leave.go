package linkguard

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/host"
)

// detachLimit bounds each of the two waits for systemd. Both fit in the time that a pod or the unit has to stop.
const detachLimit = 3 * time.Second

// Leave starts a guard if this node needs one. An agent that may change the node calls it as it stops.
func Leave(runDir string, log *slog.Logger) {
	if !needed() {
		return
	}
	pid, err := start(runDir)
	if err != nil {
		log.Warn("until an agent is back, a pod that starts or ends may stop Lustre's traffic", "cause", err)
		return
	}
	log.Info("left a process to keep LNet's links working until an agent is back", "name", processName, "pid", pid)
}

// needed asks nothing of LNet, which could block. The guard itself ends if LNet uses no such link.
func needed() bool {
	version, _ := os.ReadFile("/sys/module/lustre/version")
	if !affected(string(version)) {
		return false
	}
	links, err := net.Interfaces()
	return err != nil || slices.ContainsFunc(links, func(link net.Interface) bool { return podsShare(link.Name) })
}

func start(runDir string) (pid int, err error) {
	view, err := host.Find()
	if err != nil {
		return 0, err
	}
	// Standard output and error stay closed: a container runtime waits for everyone who holds them.
	cmd := &exec.Cmd{
		Path:        "/proc/self/exe",
		Args:        []string{processName},
		Dir:         "/",
		Env:         []string{envRunDir + "=" + runDir, "GOMAXPROCS=1"},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	hold, err := cmd.StdinPipe()
	if err != nil {
		return 0, err
	}
	defer func() { _ = hold.Close() }()
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("start the link guard: %w", err)
	}
	// A guard that the file does not name ends as soon as hold is closed.
	pid = cmd.Process.Pid
	if err := detach(view, pid); err != nil {
		return 0, fmt.Errorf("move the link guard out of the agent's control group: %w", err)
	}
	return pid, os.WriteFile(pidFile(runDir), []byte(strconv.Itoa(pid)), 0o600)
}

// detach returns only once the process has moved. systemd answers before that, and the agent's end would kill it.
func detach(view host.View, pid int) error {
	ctx, cancel := context.WithTimeout(context.Background(), detachLimit)
	defer cancel()
	if err := view.Detach(ctx, pid); err != nil {
		return err
	}
	ours := host.Process(os.Getpid()).Read("cgroup")
	deadline := time.Now().Add(detachLimit)
	for host.Process(pid).Read("cgroup") == ours {
		if time.Now().After(deadline) {
			return errors.New("it is still there after " + detachLimit.String())
		}
		time.Sleep(10 * time.Millisecond)
	}
	return nil
}
