package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/lustre-agent/lustre-agent/agent/fleet"
	"github.com/lustre-agent/lustre-agent/kmod"
	"github.com/lustre-agent/lustre-agent/kmod/oci"
)

const pullTimeout = 10 * time.Minute

func newPreflightCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "preflight --kernel RELEASE",
		Short: "Say whether every node's bundles fit a coming kernel",
		Long: "Say whether every node's bundles fit a coming kernel.\n\n" +
			"Nodes answer for their directories and for kernels that they have installed. Images are pulled to this machine and checked here.\n" +
			"Exit code 0 means that every node is known to fit.",
		Args: cobra.NoArgs,
	}
	selector := addSelectorFlag(cmd)
	kernel := cmd.Flags().String("kernel", "", "the coming kernel's release, as 'uname -r' will print it")
	registry := oci.Client{UserLogins: true}
	cmd.Flags().StringArrayVar(&registry.AuthFiles, "authfile", nil, "registry credentials, as in a pull secret (default: the logins of docker and podman)")
	cmd.Flags().StringArrayVar(&registry.CAFiles, "registry-ca", nil, "more certificate authorities to trust for registries, as PEM")
	run := s.run(func(ctx context.Context, c *cluster, out *screen, _ []string) error {
		nodes, err := c.nodes(ctx, *selector)
		if err != nil {
			return err
		}
		configs, err := c.clientConfigs(ctx)
		if err != nil {
			return err
		}
		result := fleet.PreflightOf(*kernel, fleet.NodesOf(nodes), configs, func(image, arch string) fleet.Forecast {
			return checkImage(ctx, registry, image, *kernel, arch)
		})
		return show(out, result, drawPreflight, result.Ready)
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !kmod.IsRelease(*kernel) {
			return usageError("--kernel %q is not a kernel's release; give one such as 5.14.0-570.12.1.el9_6.x86_64", *kernel)
		}
		for _, file := range slices.Concat(registry.AuthFiles, registry.CAFiles) {
			if _, err := os.Stat(file); err != nil {
				return UsageError{err}
			}
		}
		return run(cmd, args)
	}
	return cmd
}

func checkImage(ctx context.Context, registry oci.Client, image, release, arch string) fleet.Forecast {
	kernel := kmod.NewKernel(release)
	kernel.Arch = arch
	client, err := findClient(ctx, registry, image, kernel)
	var problem *kmod.Problem
	switch {
	case err == nil:
		return fleet.Forecast{Fit: fleet.Fits, Message: fmt.Sprintf("Lustre %s, from %s", client.Version, image)}
	case errors.As(err, &problem):
		return fleet.Forecast{Fit: fleet.DoesNotFit, Message: problem.Message}
	default:
		return fleet.Forecast{Fit: fleet.FitUnknown, Message: err.Error(), Next: "let this machine reach the registry; --authfile and --registry-ca give it access"}
	}
}

func findClient(ctx context.Context, registry oci.Client, image string, kernel *kmod.Kernel) (*kmod.Client, error) {
	dir, err := os.MkdirTemp("", "lustre-preflight-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	ctx, cancel := context.WithTimeout(ctx, pullTimeout)
	defer cancel()
	bundle, err := registry.PullBundle(ctx, image, kernel, dir)
	if err != nil {
		return nil, err
	}
	return kernel.FindClient(bundle, nil, nil)
}

func drawPreflight(out *screen, p fleet.Preflight) {
	marks := map[fleet.Fit]cell{fleet.Fits: okMark, fleet.DoesNotFit: failMark, fleet.FitUnknown: warningMark}
	fitting, all := 0, 0
	for _, group := range p.Groups {
		out.finding(marks[group.Fit], fmt.Sprintf("%s %s", group.Fit, onNodes(group.Nodes)), group.Message, labelled("next", group.Next))
		if all += len(group.Nodes); group.Fit == fleet.Fits {
			fitting += len(group.Nodes)
		}
	}
	if all == 0 {
		out.line("not ready: no agent has reported on any of the nodes")
		return
	}
	verdict := "not ready"
	if p.Ready {
		verdict = "ready"
	}
	out.line("")
	out.line("%s: kernel %s is known to have modules on %d of %s", verdict, p.Kernel, fitting, fleet.CountNodes(all))
}
