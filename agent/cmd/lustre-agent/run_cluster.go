package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/lustre-agent/lustre-agent/agent/kube"
	"github.com/lustre-agent/lustre-agent/agent/node"
	"github.com/lustre-agent/lustre-agent/internal/incluster"
)

// newClusterLink does not connect yet. It returns nil if the resources come from files.
func newClusterLink(flags *runFlags, options node.Options) (*kube.Link, error) {
	if !flags.fromCluster() {
		if flags.kubeconfig != "" {
			return nil, errors.New("--config and --kubeconfig are two sources of resources; give one")
		}
		return nil, nil
	}
	klog.SetSlogLogger(options.Log)
	config, err := agentCredentials(flags.kubeconfig)
	if err != nil {
		return nil, err
	}
	incluster.BypassProxy(config)
	config.UserAgent = "lustre-agent/" + agentVersion()
	return kube.New(config, kube.Options{NodeName: options.Name, Namespace: os.Getenv("POD_NAMESPACE"), Log: options.Log})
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
