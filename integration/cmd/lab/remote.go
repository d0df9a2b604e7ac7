package main

import (
	"fmt"
	"net/rpc"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lustre-agent/lustre-agent/integration/lab"
)

// remoteCommands pass their arguments to the method of [Service] that has their name.
func remoteCommands() []*cobra.Command {
	var commands []*cobra.Command
	for _, c := range []struct{ method, args, short string }{
		{"Run", "GUEST SCRIPT", "Run a script in a guest, with sh -e"},
		{"Put", "GUEST FROM TO", "Copy a file or a directory to a guest's disk"},
		{"Reboot", "GUEST", "Reboot a guest cleanly"},
		{"Reset", "GUEST", "Cut a guest's power and boot it again"},
		{"Off", "GUEST", "Cut a guest's power"},
		{"On", "GUEST", "Boot a guest that is off; a server of the pair comes back with no targets"},
		{"Move", "SERVER TARGET,...", "Move targets of the pair to a or b, cleanly"},
		{"TakeOver", "SERVER", "Mount on a or b every target of the pair that is down"},
		{"Unmount", "TARGET,...", "Stop targets of the pair, and leave their servers running"},
		{"Console", "GUEST", "Print a guest's serial console"},
		{"Heal", "", "End every fault"},
		{"List", "", "List the guests"},
		{"Namespace", "", "Print the path of the network namespace, for nsenter --net="},
		{"Down", "", "End the lab"},
	} {
		var call Call
		cmd := &cobra.Command{
			Use: strings.ToLower(c.method) + " " + c.args, Short: c.short, Args: cobra.ExactArgs(len(strings.Fields(c.args))),
			RunE: func(_ *cobra.Command, args []string) (err error) {
				if c.method == "Put" {
					if args[1], err = filepath.Abs(args[1]); err != nil {
						return err
					}
				}
				call.Args = args
				return send(c.method, call)
			},
		}
		if c.args != "" {
			cmd.Flags().DurationVar(&call.Timeout, "timeout", lab.Patience, "give up after this long")
		}
		commands = append(commands, cmd)
	}
	return commands
}

func newFaultCommand() *cobra.Command {
	var call Call
	cmd := &cobra.Command{
		Use:   "fault blackhole|refuse|drop-requests|drop-replies|loss GUEST|ADDRESS",
		Short: "Spoil a server's traffic until `lab heal`",
		Args:  cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			call.Fault.Kind, call.Args = lab.FaultKind(args[0]), args[1:]
			return send("Fault", call)
		},
	}
	cmd.Flags().IntVar(&call.Fault.Port, "port", 0, "only this port of the server")
	cmd.Flags().IntVar(&call.Fault.Percent, "percent", 1, "the share of packets that loss drops")
	cmd.Flags().TextVar(&call.Fault.Client, "client", call.Fault.Client, "only the traffic with this `address`")
	return cmd
}

func send(method string, call Call) error {
	client, err := rpc.Dial("unix", socketPath)
	if err != nil {
		return fmt.Errorf("no lab is up; start one with `lab up`: %w", err)
	}
	defer client.Close()
	var result lab.Result
	if err := client.Call("Service."+method, call, &result); err != nil {
		return err
	}
	fmt.Print(result.Stdout)
	fmt.Fprint(os.Stderr, result.Stderr)
	if result.ExitCode != 0 {
		return exitStatus(result.ExitCode)
	}
	return nil
}
