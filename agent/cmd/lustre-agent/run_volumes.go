package main

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/spf13/pflag"

	"github.com/lustre-agent/lustre-agent/agent/csi"
	"github.com/lustre-agent/lustre-agent/agent/csi/errand"
	"github.com/lustre-agent/lustre-agent/agent/host"
	"github.com/lustre-agent/lustre-agent/internal/cri"
)

func init() {
	addExtension(func(flags *pflag.FlagSet) func(context.Context, *runningAgent) error {
		const flag = "kubelet-dir"
		dir := flags.String(flag, "/var/lib/kubelet", `the kubelet's --root-dir, to give pods their volumes; "" gives none, which is the default with --config`)
		return func(ctx context.Context, running *runningAgent) error {
			if *dir != "" && !filepath.IsAbs(*dir) {
				return badInput(fmt.Errorf("--%s: %q is not an absolute path; give the kubelet's --root-dir", flag, *dir))
			}
			if *dir == "" || running.Simulated || running.ObserveOnly || !running.FromCluster && !flags.Changed(flag) {
				return nil
			}
			return serveVolumes(ctx, running, filepath.Clean(*dir))
		}
	})
}

func serveVolumes(ctx context.Context, running *runningAgent, kubeletDir string) error {
	runtime := cri.Runtime{HostRoot: running.HostRoot}
	running.Agent.ServeVolumes(runtime.Relabels)
	plugin := csi.New(csi.Options{
		NodeName: running.NodeName, Version: agentVersion(), Pool: running.Pool, Log: running.Log,
		HostRoot: running.HostRoot, KubeletDir: kubeletDir, StateDir: filepath.Join(host.RunDir, "volumes"), MountType: "lustre",
		Snapshot: running.Agent.Snapshot, Resource: running.Agent.Resource, SetUses: running.Agent.SetUses,
		RuntimeRelabels: runtime.Relabels,
	})
	var errands sync.WaitGroup
	defer errands.Wait()
	if running.FromCluster {
		link, err := clusterLink(running)
		if err != nil {
			return err
		}
		runner := errand.NewRunner(running.Pool, plugin.Borrow, link.Annotate, running.Log)
		link.OnAnnotations(runner.Observe)
		errands.Go(func() { runner.Run(ctx) })
	}
	plugin.Run(ctx)
	return nil
}
