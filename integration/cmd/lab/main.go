// Command lab brings up a lab and keeps it, so that its guests and faults can be driven from a shell.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

// exitStatus ends this program as a script in a guest ended.
type exitStatus int

func (e exitStatus) Error() string { return fmt.Sprint("exit status ", int(e)) }

var socketPath string

func main() {
	root := &cobra.Command{
		Use: "lab", Short: "Keep a lab of QEMU guests, and drive it from a shell",
		SilenceUsage: true, SilenceErrors: true,
	}
	root.PersistentFlags().StringVar(&socketPath, "socket", ".cache/lab.sock", "where the lab listens for the other commands")
	root.AddCommand(newUpCommand(), newFaultCommand())
	root.AddCommand(remoteCommands()...)
	err := root.Execute()
	if status, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(status))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}
