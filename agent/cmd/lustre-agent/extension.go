package main

import (
	"context"
	"log/slog"

	"github.com/spf13/pflag"

	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/agent/node"
)

// runningAgent is what the parts of "run" share.
type runningAgent struct {
	Agent    *node.Agent
	Pool     *isolate.Pool
	Log      *slog.Logger
	NodeName string
	// HostRoot is where this process sees the host's root; under --simulate, the simulated node's directory.
	HostRoot string
	// StateDir is the agent's lasting directory, as this process sees it.
	StateDir string
	// FromCluster is true when there is no --config.
	FromCluster bool
	Simulated   bool
	ObserveOnly bool
	// Doctor returns the doctor's report as JSON.
	Doctor func(context.Context) ([]byte, error)
}

// An extension is a part of "run" beside the node's loop. It declares its flags and returns its main function.
//
// That function runs in a goroutine of its own until ctx ends. It may return nil at once if it has nothing to do.
// An error ends the agent, so return one only for what retrying cannot mend, such as a bad flag.
type extension func(flags *pflag.FlagSet) func(ctx context.Context, running *runningAgent) error

var extensions []extension

// addExtension adds a part to "run". Each part's file calls it from init.
func addExtension(e extension) { extensions = append(extensions, e) }
