package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lustre-agent/lustre-agent/agent/fleet"
)

func newOverviewCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fleet",
		Short: "Show all nodes by all file systems",
		Long: "Show all nodes by all file systems, with failures grouped by reason, versions and pending upgrades.\n\n" +
			"Exit code 0 means that every node with an agent is ready, and every file system on every node that wants it.",
		Args: cobra.NoArgs,
	}
	selector := addSelectorFlag(cmd)
	watch := cmd.Flags().BoolP("watch", "w", false, "show it again after each change, until interrupted")
	each := cmd.Flags().Bool("each", false, "give each node a row of its own, however many there are")
	cmd.RunE = s.run(func(ctx context.Context, c *cluster, out *screen, _ []string) error {
		nodes, err := c.nodes(ctx, *selector)
		if err != nil {
			return err
		}
		fileSystems, err := c.fileSystems(ctx)
		if err != nil {
			return err
		}
		draw := func(out *screen, o fleet.Overview) { drawOverview(out, o, *each) }
		if *watch {
			return watchOverview(ctx, c, out, *selector, draw)
		}
		overview := fleet.OverviewOf(fileSystems, nodes)
		return show(out, overview, draw, overview.Ready)
	})
	return cmd
}

func addSelectorFlag(cmd *cobra.Command) *string {
	return cmd.Flags().StringP("selector", "l", "", "only the nodes that match this label selector")
}
