package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/lustre-agent/lustre-agent/agent/fleet/cli"
)

func newFleetCommand() *cobra.Command {
	fleet := cli.NewCommand()
	for _, cmd := range append([]*cobra.Command{fleet}, fleet.Commands()...) {
		run := cmd.RunE
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			switch err := run(cmd, args); {
			case errors.Is(err, cli.ErrNotReady):
				return errReported
			case errors.As(err, new(cli.UsageError)):
				return badInput(err)
			default:
				return err
			}
		}
	}
	return fleet
}
