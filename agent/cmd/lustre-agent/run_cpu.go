package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/host"
)

// keepCPUShare keeps the agent's pod from starving on a busy node. It looks again each minute, since systemd puts
// the kubelet's value back when it reloads.
func keepCPUShare(ctx context.Context, view host.View, log *slog.Logger) {
	warned := false
	for {
		raised, err := view.RaiseCPUShare()
		if raised {
			log.Info("raised this pod's share of a busy CPU to that of a request of 250m")
		}
		if err != nil && !warned {
			warned = true
			log.Warn("this pod's share of a busy CPU cannot be raised; give it a CPU request of 100m or more", "cause", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Minute):
		}
	}
}
