package main

import (
	"context"

	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/lustre-agent/lustre-agent/agent/controller"
)

// part is one job of the controller. Its file calls [addPart] from init. Only name and setup are needed.
type part struct {
	// name is what --disable calls it.
	name string
	// flags declares the part's own flags.
	flags func(*pflag.FlagSet)
	// check refuses bad flags, before the cluster is called.
	check func() error
	// configure changes the manager's options before it is made, as to add a webhook server.
	configure func(*manager.Options)
	// setup adds the part's controllers, webhooks and checks. The cache is not running yet.
	setup func(context.Context, manager.Manager, controller.Options) error
}

var parts []part

func addPart(p part) { parts = append(parts, p) }

func partNames() []string {
	names := make([]string, len(parts))
	for i, p := range parts {
		names[i] = p.name
	}
	return names
}
