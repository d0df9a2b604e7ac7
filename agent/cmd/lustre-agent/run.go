package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/lustre-agent/lustre-agent/agent/config"
	"github.com/lustre-agent/lustre-agent/agent/doctor"
	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/agent/node"
)

// stopLimit is how long the agent's parts get to end. Nothing that they could still do matters to a mount.
const stopLimit = 2 * time.Second

func init() { addCommand(newRunCommand) }

func newRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the agent",
		Long:  "Take this node to its configuration and keep it there. Stopping the agent unmounts and unloads nothing.",
		Args:  cobra.NoArgs,
	}
	flags := addMachineFlags(cmd, slog.LevelInfo)
	configPath := cmd.Flags().String("config", "", "a file or directory of resources, read again when it changes (default: the cluster)")
	observeOnly := cmd.Flags().Bool("observe-only", false, "watch and report, and change nothing on the node")
	parts := []func(context.Context, *runningAgent) error{notifySystemd}
	for _, declare := range extensions {
		parts = append(parts, declare(cmd.Flags()))
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		m, err := flags.open(cmd, *observeOnly)
		if err != nil {
			return err
		}
		defer m.close()
		debug.SetGCPercent(50)
		// Each processor costs memory and wakeups, and a GPU node has hundreds.
		runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), 2))
		isolate.KeepSmall()
		agent := node.New(m.options)
		m.options.Log.Info("lustre-agent starts", "version", m.options.Version, "node", m.options.Name, "kernel", m.options.Host.Facts.Kernel)
		parts := append(parts, func(ctx context.Context, _ *runningAgent) error { return agent.Run(ctx) })
		if *configPath != "" {
			parts = append(parts, func(ctx context.Context, _ *runningAgent) error {
				config.Watch(ctx, *configPath, agent.SetConfig)
				return nil
			})
		}
		return runParts(cmd.Context(), parts, &runningAgent{
			Agent: agent, Pool: m.pool, Log: m.options.Log, NodeName: m.options.Name, HostRoot: m.root, StateDir: m.options.Dirs.Lasting,
			FromCluster: *configPath == "", Simulated: m.options.Host.Simulated, ObserveOnly: *observeOnly,
			Doctor: func(context.Context) ([]byte, error) {
				if snapshot := agent.Snapshot(); snapshot != nil {
					return json.Marshal(doctor.Examine(snapshot))
				}
				return nil, errors.New("the agent has not looked at the node yet")
			},
		})
	}
	return cmd
}

// runParts runs until ctx ends or a part fails.
func runParts(ctx context.Context, parts []func(context.Context, *runningAgent) error, running *runningAgent) (failure error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan error, len(parts))
	for _, part := range parts {
		go func() { results <- part(ctx, running) }()
	}
	late := make(chan struct{})
	context.AfterFunc(ctx, func() { time.AfterFunc(stopLimit, func() { close(late) }) })
	for range parts {
		select {
		case err := <-results:
			if err != nil && ctx.Err() == nil {
				failure = err
				cancel()
			}
		case <-late:
			return failure
		}
	}
	return failure
}
