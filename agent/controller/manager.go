// Package controller sets up the manager that the cluster-wide parts run in.
//
// Each part is a package below this one. None of them touches Lustre, and nodes stay healthy without them.
package controller

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
)

// LeaseName is the Lease, in the controller's namespace, that the leader holds.
const LeaseName = "lustre-agent-controller"

// Options configure the manager. With only Namespace set it opens no port and elects no leader, which suits tests.
type Options struct {
	// Namespace is where the controller and the agents run.
	Namespace   string
	LeaderElect bool
	// HealthAddress serves /healthz and /readyz, and MetricsAddress /metrics. Empty means not at all.
	HealthAddress  string
	MetricsAddress string
}

// NewManager returns a manager that knows the built-in kinds and ours. Each of adjust may change its options.
//
// Its cache is kept small, which limits what its client can read. Pods, Secrets and ConfigMaps are there only for
// the controller's own namespace: read others through GetAPIReader. Nodes and the agents' pods are cut down, so
// patch them and never update them.
func NewManager(restConfig *rest.Config, options Options, adjust ...func(*manager.Options)) (manager.Manager, error) {
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, v1.AddToScheme)
	if err := kinds.AddToScheme(scheme); err != nil {
		return nil, err
	}
	if options.MetricsAddress == "" {
		options.MetricsAddress = "0"
	}
	managerOptions := manager.Options{
		Scheme:                        scheme,
		Cache:                         cacheOptions(options.Namespace),
		Metrics:                       server.Options{BindAddress: options.MetricsAddress},
		HealthProbeBindAddress:        options.HealthAddress,
		LeaderElection:                options.LeaderElect,
		LeaderElectionID:              LeaseName,
		LeaderElectionNamespace:       options.Namespace,
		LeaderElectionReleaseOnCancel: true,
		// The check is for the whole process, and tests start one manager after another.
		Controller: config.Controller{SkipNameValidation: new(true)},
	}
	for _, change := range adjust {
		change(&managerOptions)
	}
	mgr, err := newStoppableManager(restConfig, managerOptions)
	if err != nil {
		return nil, fmt.Errorf("set up the controller for %s: %w", restConfig.Host, err)
	}
	if err := mgr.AddHealthzCheck("process", healthz.Ping); err != nil {
		return nil, err
	}
	return mgr, mgr.AddReadyzCheck("process", healthz.Ping)
}
