package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/lustre-agent/lustre-agent/agent/kube"
	"github.com/lustre-agent/lustre-agent/internal/incluster"
)

// sharedLink is the one connection to the cluster, made by whichever part of "run" asks first.
var sharedLink struct {
	kubeconfig string
	once       sync.Once
	link       *kube.Link
	err        error
}

func init() {
	addExtension(func(flags *pflag.FlagSet) func(context.Context, *runningAgent) error {
		flags.StringVar(&sharedLink.kubeconfig, "kubeconfig", "", "kubeconfig file (default: $KUBECONFIG, else the pod's service account)")
		return serveCluster
	})
}

func serveCluster(ctx context.Context, running *runningAgent) error {
	if !running.FromCluster {
		if sharedLink.kubeconfig != "" {
			return badInput(errors.New("--config and --kubeconfig are two sources of resources; give one"))
		}
		return nil
	}
	link, err := clusterLink(running)
	if err == nil {
		link.Run(ctx, running.Agent)
	}
	return err
}

// clusterLink may be called only when running.FromCluster is set.
func clusterLink(running *runningAgent) (*kube.Link, error) {
	s := &sharedLink
	s.once.Do(func() {
		klog.SetSlogLogger(running.Log)
		var config *rest.Config
		if config, s.err = agentCredentials(s.kubeconfig); s.err == nil {
			incluster.BypassProxy(config)
			config.UserAgent = "lustre-agent/" + agentVersion()
			s.link, s.err = kube.New(config, kube.Options{NodeName: running.NodeName, Namespace: os.Getenv("POD_NAMESPACE"), Log: running.Log})
		}
	})
	return s.link, badInput(s.err)
}

// agentCredentials never reads ~/.kube/config: on a developer's machine that may well be production.
func agentCredentials(kubeconfig string) (*rest.Config, error) {
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig, Precedence: filepath.SplitList(os.Getenv(clientcmd.RecommendedConfigPathEnvVar))}
	if kubeconfig == "" && len(rules.Precedence) == 0 {
		config, err := rest.InClusterConfig()
		if errors.Is(err, rest.ErrNotInCluster) {
			err = errors.New("there is nothing to read resources from; give --config or --kubeconfig, or run in a pod")
		}
		return config, err
	}
	loaded, err := rules.Load()
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	config, err := clientcmd.NewDefaultClientConfig(*loaded, &clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("the kubeconfig names no cluster; check the file and its current-context")
	}
	return config, err
}
