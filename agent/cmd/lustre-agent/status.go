package main

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/lustre-agent/lustre-agent/agent/config"
	"github.com/lustre-agent/lustre-agent/agent/doctor"
	"github.com/lustre-agent/lustre-agent/agent/node"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const (
	// lookLimit outlasts the probes that call a mount unresponsive.
	lookLimit = 30 * time.Second
	// staleStatus is older than a running agent lets its snapshot get.
	staleStatus = time.Minute
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each stage and file system of this node",
		Long:  "Show what the running agent knows. With no agent running, look at the node now, and change nothing.",
		Args:  cobra.NoArgs,
	}
	flags, format := addMachineFlags(cmd, slog.LevelError), addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		m, err := flags.open(cmd, true)
		if err != nil {
			return err
		}
		defer m.close()
		node, err := m.look(cmd.Context(), "")
		if err != nil {
			return err
		}
		if *format == outputJSON {
			err = printJSON(cmd.OutOrStdout(), node)
		} else {
			err = doctor.WriteStatus(cmd.OutOrStdout(), node)
		}
		if err == nil && !node.Ready {
			return errReported
		}
		return err
	}
	return cmd
}

// look returns the running agent's snapshot. With no agent, or given a configuration, it examines the node itself.
func (m *machine) look(ctx context.Context, configPath string) (*snapshot.Node, error) {
	if status := m.options.Dirs.ReadStatus(); configPath == "" && status != nil && status.Settled && time.Since(status.Time) < staleStatus {
		return status, nil
	}
	options := m.options
	options.ObserveOnly = true
	agent := node.New(options)
	if configPath != "" {
		set, err := config.Load(configPath)
		if err != nil {
			return nil, badInput(err)
		}
		agent.SetConfig(set)
	}
	ctx, cancel := context.WithTimeout(ctx, lookLimit)
	defer cancel()
	if err := agent.Converge(ctx); err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return nil, err
	}
	return agent.Snapshot(), nil
}
