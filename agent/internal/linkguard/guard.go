// Package linkguard keeps LNet's links working while a node has no agent.
//
// Lustre 2.15 and 2.16 give up the host's eth0 when a pod's eth0 comes or goes; see [lnet.State.Forsaken].
// A running agent revives the link. One that stops leaves a guard behind: a process outside its control groups,
// which does only that, until the next agent has taken over.
package linkguard

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/host"
	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

const (
	// processName is what the guard is called in the process list.
	processName = "lustre-links"
	// envRunDir makes a process a guard. It holds the agent's run directory.
	envRunDir = "LUSTRE_AGENT_LINK_GUARD"
	// pollInterval covers a pod whose link has no peer on the host, such as a macvlan. The host gets no event for that.
	pollInterval = 500 * time.Millisecond
)

// pidFile names the node's one guard. Any other ends, so restarts do not pile them up, and teardown leaves none.
func pidFile(runDir string) string { return filepath.Join(runDir, "link-guard.pid") }

// ServeIfGuard guards the links and exits if [Leave] started this process. Otherwise it returns at once.
func ServeIfGuard() {
	runDir := os.Getenv(envRunDir)
	if runDir == "" {
		return
	}
	isolate.KeepSmall()
	_ = os.WriteFile("/proc/self/comm", []byte(processName), 0)
	// The agent closes this once it has written the guard's file.
	_, _ = io.Copy(io.Discard, os.Stdin)
	view, err := host.Find()
	if err != nil {
		os.Exit(1)
	}
	guard(view, runDir)
	os.Exit(0)
}

// guard has nobody to report to: the agent's log has ended. What fails is tried again at the next look.
func guard(view host.View, runDir string) {
	linkEvents := make(chan struct{}, 1)
	_ = view.Watch(context.Background(), host.Watcher{
		Mounts:        func() {},
		ServerSetting: func(string, string) {},
		Links: func() {
			select {
			case linkEvents <- struct{}{}:
			default:
			}
		},
	})
	poll := time.Tick(pollInterval)
	w := watch{started: time.Now()}
	for {
		links, done := w.next(look(view, runDir))
		if done {
			return
		}
		for _, link := range links {
			_ = lnet.Network{}.Revive(link)
		}
		select {
		case <-linkEvents:
		case <-poll:
		}
	}
}

func look(view host.View, runDir string) sight {
	seen := sight{now: time.Now(), agentRuns: state.Dirs{Run: runDir}.Locked()}
	named, err := os.ReadFile(pidFile(runDir))
	seen.dismissed = os.IsNotExist(err) || err == nil && string(named) != strconv.Itoa(os.Getpid())
	network, err := lnet.ReadInterfaces(view.Root)
	if err == nil {
		seen.network = &network
	}
	return seen
}
