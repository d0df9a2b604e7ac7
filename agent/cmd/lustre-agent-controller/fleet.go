package main

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/lustre-agent/lustre-agent/agent/controller"
	"github.com/lustre-agent/lustre-agent/agent/controller/fleet"
)

func init() {
	addPart(part{name: "fleet", setup: func(ctx context.Context, mgr manager.Manager, options controller.Options) error {
		return fleet.Setup(ctx, mgr, fleet.DefaultOptions(options.Namespace))
	}})
}
