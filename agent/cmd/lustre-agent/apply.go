package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/lustre-agent/lustre-agent/agent/config"
	"github.com/lustre-agent/lustre-agent/agent/doctor"
	"github.com/lustre-agent/lustre-agent/agent/node"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

type applyResult struct {
	DryRun bool `json:"dryRun"`
	// Steps is empty if nothing had to change.
	Steps   []node.Step    `json:"steps"`
	Seconds float64        `json:"seconds"`
	Status  *snapshot.Node `json:"status"`
}

func newApplyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply --config PATH",
		Short: "Converge once, show each step and its time, and exit",
		Long:  "Take this node to a configuration once. Exit 0 if it is then ready; with --dry-run, if no step is known to fail.",
		Args:  cobra.NoArgs,
	}
	flags, format := addMachineFlags(cmd, slog.LevelError), addOutputFlag(cmd)
	path := cmd.Flags().String("config", "", "a file or directory of resources")
	dryRun := cmd.Flags().Bool("dry-run", false, "show the steps and take none")
	timeout := cmd.Flags().Duration("timeout", 2*time.Minute, "give up after this long")
	_ = cmd.MarkFlagRequired("config")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		begun, out := time.Now(), cmd.OutOrStdout()
		set, err := config.Load(*path)
		if err != nil {
			return badInput(err)
		}
		m, err := flags.open(cmd, *dryRun)
		if err != nil {
			return err
		}
		defer m.close()
		steps := newStepLog(out, *format)
		m.options.OnStep = steps.add
		agent := node.New(m.options)
		agent.SetConfig(set)
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()

		result := applyResult{DryRun: *dryRun}
		if *dryRun {
			result.Steps, err = agent.Preview(ctx)
		} else {
			err = agent.Converge(ctx)
			result.Steps = steps.all()
			if m.modules != nil {
				if hasHealthyMount(agent.Snapshot()) {
					m.modules.Confirm(cmd.Context())
				}
				m.modules.Close()
			}
		}
		if errors.Is(err, state.ErrLocked) {
			return fmt.Errorf("%w; change its configuration, or stop it first", err)
		} else if err != nil && (*dryRun || !errors.Is(err, context.DeadlineExceeded)) {
			return err
		}
		result.Status, result.Seconds = agent.Snapshot(), time.Since(begun).Seconds()
		return result.print(out, *format)
	}
	return cmd
}

func (r applyResult) print(out io.Writer, format outputFormat) error {
	var err error
	switch {
	case format == outputJSON:
		err = printJSON(out, r)
	case r.DryRun:
		if r.Status.Simulated {
			_, _ = fmt.Fprintln(out, "This node is simulated.")
		}
		for _, step := range r.Steps {
			printStep(out, "would", step)
		}
		_, err = fmt.Fprintf(out, "%s; nothing was changed\n", countSteps(r.Steps))
	default:
		_, _ = fmt.Fprintf(out, "%7.3fs  in all, %s\n\n", r.Seconds, countSteps(r.Steps))
		err = doctor.WriteStatus(out, r.Status)
	}
	hasFailedChange := func(fs snapshot.FileSystem) bool { return fs.FailedChange != nil }
	failed := !r.Status.Ready || len(r.Status.Problems) > 0 || slices.ContainsFunc(r.Status.FileSystems, hasFailedChange)
	if r.DryRun {
		failed = slices.ContainsFunc(r.Steps, func(step node.Step) bool { return step.Error != "" })
	}
	if err == nil && failed {
		return errReported
	}
	return err
}

func countSteps(steps []node.Step) string {
	switch len(steps) {
	case 0:
		return "nothing to change"
	case 1:
		return "1 step"
	}
	return fmt.Sprintf("%d steps", len(steps))
}
