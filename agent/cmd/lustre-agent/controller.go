package main

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"
)

const controllerProgram = "lustre-agent-controller"

func newControllerCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "controller [flags]",
		Short: "Run the cluster-wide part: fleet status, volumes, admission and FSx",
		Long: "Run the cluster-wide part: fleet status, volumes, admission and FSx.\n\n" +
			"This runs " + controllerProgram + " from the same directory. 'lustre-agent controller --help' lists its flags.",
		DisableFlagParsing: true,
		RunE: func(_ *cobra.Command, args []string) error {
			self, err := os.Executable()
			if err != nil {
				return err
			}
			program := filepath.Join(filepath.Dir(self), controllerProgram)
			err = syscall.Exec(program, append([]string{program}, args...), os.Environ())
			return fmt.Errorf("run %s: %w; install it beside lustre-agent, from the same release", program, err)
		},
	}
}
