package main

import (
	"context"
	"os"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// notifySystemd tells systemd that the agent has started, how the node stands, and that the loop still turns.
// "Started" does not wait for a mount: a dead server must not hold up the boot.
func notifySystemd(ctx context.Context, running *runningAgent) error {
	if os.Getenv("NOTIFY_SOCKET") == "" {
		return nil
	}
	notify := func(state string) { _, _ = daemon.SdNotify(false, state) }
	changes := running.Agent.Subscribe()
	var watchdog <-chan time.Time
	if interval, _ := daemon.SdWatchdogEnabled(false); interval > 0 {
		watchdog = time.Tick(interval / 3)
	}
	notify(daemon.SdNotifyReady)
	defer notify(daemon.SdNotifyStopping)
	for last := ""; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-watchdog:
			if running.Agent.Alive() {
				notify(daemon.SdNotifyWatchdog)
			}
		case <-changes:
			node := running.Agent.Snapshot()
			status := "STATUS=ready"
			if !node.Ready {
				status = "STATUS=not ready: modules " + string(node.Modules.Reason) + ", LNet " + string(node.LNet.Reason) + ", mounts " + string(node.Mounts.Reason)
			}
			if status != last {
				notify(status)
			}
			last = status
		}
	}
}
