package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/lustre-agent/lustre-agent/agent/node"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

func newTeardownCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "teardown",
		Short: "Undo what the agent owns on this node",
		Long: "Unmount, unconfigure and unload what the agent made, and remove its state. What others made stays.\n" +
			"Nothing is forced: a mount that is in use stays, and its holders are named.",
		Args: cobra.NoArgs,
	}
	flags, format := addMachineFlags(cmd, slog.LevelError), addOutputFlag(cmd)
	timeout := cmd.Flags().Duration("timeout", 3*time.Minute, "give up after this long")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		m, err := flags.open(cmd, false)
		if err != nil {
			return err
		}
		defer m.close()
		steps := newStepLog(cmd.OutOrStdout(), *format)
		m.options.OnStep = steps.add
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()
		err = node.New(m.options).Teardown(ctx)
		if errors.Is(err, state.ErrLocked) {
			return fmt.Errorf("%w, and would put everything back; stop it first", err)
		}
		if *format == outputJSON {
			return errors.Join(err, printJSON(cmd.OutOrStdout(), struct {
				Done      bool        `json:"done"`
				Simulated bool        `json:"simulated"`
				Steps     []node.Step `json:"steps"`
			}{err == nil, m.options.Host.Simulated, steps.all()}))
		}
		if err == nil {
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "the agent owns nothing on this %s\n", map[bool]string{false: "node", true: "simulated node"}[m.options.Host.Simulated])
		}
		return err
	}
	return cmd
}
