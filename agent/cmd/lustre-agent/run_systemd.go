package main

import (
	"context"
	"os"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/lustre-agent/lustre-agent/agent/node"
)

// notifySystemd tells systemd that the agent has started, how the node stands, and that the loop still turns.
// "Started" does not wait for a mount: a dead server must not hold up the boot.
func notifySystemd(ctx context.Context, agent *node.Agent) {
	if os.Getenv("NOTIFY_SOCKET") == "" {
		return
	}
	notify := func(state string) { _, _ = daemon.SdNotify(false, state) }
	changes := agent.Subscribe()
	var watchdog <-chan time.Time
	if interval, _ := daemon.SdWatchdogEnabled(false); interval > 0 {
		watchdog = time.Tick(interval / 3)
	}
	notify(daemon.SdNotifyReady)
	defer notify(daemon.SdNotifyStopping)
	for last := ""; ; {
		select {
		case <-ctx.Done():
			return
		case <-watchdog:
			if agent.Alive() {
				notify(daemon.SdNotifyWatchdog)
			}
		case <-changes:
			state := agent.Snapshot()
			status := "STATUS=ready"
			if !state.Ready {
				status = "STATUS=not ready: modules " + string(state.Modules.Reason) + ", LNet " + string(state.LNet.Reason) + ", mounts " + string(state.Mounts.Reason)
			}
			if status != last {
				notify(status)
			}
			last = status
		}
	}
}
