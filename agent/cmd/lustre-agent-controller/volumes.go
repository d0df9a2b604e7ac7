package main

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/lustre-agent/lustre-agent/agent/controller"
	"github.com/lustre-agent/lustre-agent/agent/controller/directories"
	"github.com/lustre-agent/lustre-agent/agent/controller/volumes"
)

func init() {
	addPart(part{name: "volumes", setup: func(_ context.Context, mgr manager.Manager, _ controller.Options) error {
		return volumes.Setup(mgr)
	}})
	addPart(part{name: "directories", setup: func(ctx context.Context, mgr manager.Manager, _ controller.Options) error {
		return directories.Setup(ctx, mgr)
	}})
}
