package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/lustre-agent/lustre-agent/agent/config"
	"github.com/lustre-agent/lustre-agent/agent/node"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const (
	// lookLimit outlasts the probes that call a mount unresponsive.
	lookLimit = 30 * time.Second
	// staleStatus is older than a working agent lets its status file get, which is 15 s.
	staleStatus = 20 * time.Second
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each stage and file system of this node",
		Long: "Show what the running agent knows. With no agent running, look at the node now, and change nothing. " +
			"If an agent runs but has not reported for 20 s, show its last report and that report's age, and exit 1.",
		Args: cobra.NoArgs,
	}
	flags, format := addMachineFlags(cmd, slog.LevelError), addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		m, err := flags.open(cmd, true)
		if err != nil {
			return err
		}
		defer m.close()
		node, err := m.status(cmd.Context())
		if err != nil {
			return err
		}
		if *format == outputJSON {
			err = printJSON(cmd.OutOrStdout(), node)
		} else {
			err = writeStatus(cmd.OutOrStdout(), node)
		}
		if err == nil && !node.Ready {
			return errReported
		}
		return err
	}
	return cmd
}

// status is like look, but an agent that has stopped reporting makes the node not ready.
func (m *machine) status(ctx context.Context) (*snapshot.Node, error) {
	last, age := m.options.Dirs.ReadStatusAndAge()
	if last == nil || age < staleStatus {
		return m.look(ctx, "")
	}
	last.Ready = false
	last.StaleSeconds = age.Round(time.Second).Seconds()
	last.Problems = append(last.Problems, describeSilence(age))
	return last, nil
}

func describeSilence(age time.Duration) string {
	return fmt.Sprintf("the agent has not reported for %v; it is stopped, hung or short of CPU", age.Round(time.Second))
}

// look returns the running agent's snapshot. With no fresh one, or given a configuration, it examines the node itself.
func (m *machine) look(ctx context.Context, configPath string) (*snapshot.Node, error) {
	last, age := m.options.Dirs.ReadStatusAndAge()
	isStale := last != nil && age >= staleStatus
	if configPath == "" && last != nil && last.Settled && !isStale {
		return last, nil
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
	found := *agent.Snapshot()
	if isStale {
		found.Problems = append(slices.Clone(found.Problems), describeSilence(age))
	}
	return &found, nil
}
