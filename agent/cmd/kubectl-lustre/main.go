// Command kubectl-lustre is `lustre-agent fleet` as a kubectl plugin. Unlike the agent it also builds for macOS.
package main

import (
	"os"

	"github.com/lustre-agent/lustre-agent/agent/fleet/cli"
)

func main() { os.Exit(cli.RunPlugin()) }
