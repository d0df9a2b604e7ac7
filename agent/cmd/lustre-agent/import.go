package main

import (
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/lustre-agent/lustre-agent/agent/config/migrate"
)

func init() { addCommand(newImportCommand) }

func newImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE...",
		Short: "Turn fstab, lnet.conf, modprobe.d and other drivers' volumes into resources",
		Long: `Turn fstab, lnet.conf, modprobe.d, Cray's resources, and the volumes of the FSx, Azure, GKE and HPE CSI drivers into resources.

Each file is recognized by its content, and - is standard input. The resources go to standard output, and nothing is changed.
Read the warnings: they name what was left out, and the claims whose deletion would destroy a file system.`,
		Example: "  lustre-agent import /etc/fstab /etc/lnet.conf /etc/modprobe.d/*.conf\n  kubectl get pv,pvc -A -o yaml | lustre-agent import -",
		Args:    cobra.MinimumNArgs(1),
	}
	format := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		result, err := migrate.Import(paths...)
		printWarnings(cmd.ErrOrStderr(), result.Notes)
		// With no resources it prints nothing: an empty List would tell a node to want nothing.
		if err != nil || len(result.Objects) == 0 {
			return badInput(err)
		}
		if *format == outputJSON {
			return printJSON(cmd.OutOrStdout(), struct {
				APIVersion string           `json:"apiVersion"`
				Kind       string           `json:"kind"`
				Items      []runtime.Object `json:"items"`
			}{"v1", "List", result.Objects})
		}
		output, err := result.YAML()
		if err == nil {
			_, err = cmd.OutOrStdout().Write(output)
		}
		return err
	}
	return cmd
}
