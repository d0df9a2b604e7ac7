// Command lustre-agent-controller does the cluster-wide work. `lustre-agent controller` runs it.
//
// It is a binary of its own so that its libraries take no memory on the nodes.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/lustre-agent/lustre-agent/agent/controller"
	"github.com/lustre-agent/lustre-agent/internal/incluster"
)

const (
	exitFailed   = 1
	exitBadInput = 2
)

type settings struct {
	controller.Options
	kubeconfig string
	parts      []part
	disabled   []string
	logLevel   slog.Level
}

func (s settings) enabled() []part {
	return slices.DeleteFunc(slices.Clone(s.parts), func(p part) bool { return slices.Contains(s.disabled, p.name) })
}

func main() {
	s, err := parseFlags(os.Args[1:])
	if errors.Is(err, pflag.ErrHelp) {
		return
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "lustre-agent: %v\nRun 'lustre-agent controller --help' for usage.\n", err)
		os.Exit(exitBadInput)
	}
	if os.Getenv("GOGC") == "" {
		// The heap is mostly the cache of Nodes, and the default would let it double.
		debug.SetGCPercent(50)
	}
	handler := slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: s.logLevel})
	slog.SetDefault(slog.New(handler))
	log.SetLogger(logr.FromSlogHandler(handler))
	klog.SetSlogLogger(slog.Default())
	if err := run(signals.SetupSignalHandler(), s); err != nil {
		fmt.Fprintf(os.Stderr, "lustre-agent: %v\n", err)
		os.Exit(exitFailed)
	}
}

func parseFlags(args []string) (settings, error) {
	s := settings{parts: allParts()}
	names := partNames(s.parts)
	flags := pflag.NewFlagSet("lustre-agent controller", pflag.ContinueOnError)
	flags.Usage = func() {
		fmt.Printf("Run the cluster-wide part: fleet status, volumes, admission and FSx.\n\nUsage:\n  lustre-agent controller [flags]\n\nFlags:\n%s", flags.FlagUsages())
	}
	flags.StringVar(&s.kubeconfig, "kubeconfig", "", "kubeconfig file (default $KUBECONFIG, ~/.kube/config, or the pod's service account)")
	flags.StringVar(&s.Namespace, "namespace", os.Getenv("POD_NAMESPACE"), "namespace of the controller and the agents (default $POD_NAMESPACE)")
	flags.BoolVar(&s.LeaderElect, "leader-elect", true, "act only while holding the lease "+controller.LeaseName)
	flags.StringVar(&s.HealthAddress, "health-listen", ":9989", "address of /healthz and /readyz; empty for none")
	flags.StringVar(&s.MetricsAddress, "metrics-listen", ":9990", "address of /metrics; empty for none")
	flags.StringSliceVar(&s.disabled, "disable", nil, "parts to leave out: "+strings.Join(names, ", "))
	flags.TextVar(&s.logLevel, "log-level", slog.LevelInfo, "debug, info, warn or error")
	for _, p := range s.parts {
		if p.flags != nil {
			p.flags(flags)
		}
	}
	if err := flags.Parse(args); err != nil {
		return s, err
	}
	if flags.NArg() > 0 {
		return s, fmt.Errorf("unexpected argument %q: the controller takes only flags", flags.Arg(0))
	}
	for _, name := range s.disabled {
		if !slices.Contains(names, name) {
			return s, fmt.Errorf("--disable: there is no part %q; choose from %s", name, strings.Join(names, ", "))
		}
	}
	if s.Namespace == "" {
		return s, errors.New("the agents' namespace is not known; set --namespace or $POD_NAMESPACE")
	}
	for _, p := range s.enabled() {
		if p.check != nil {
			if err := p.check(); err != nil {
				return s, err
			}
		}
	}
	return s, nil
}

func run(ctx context.Context, s settings) error {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = s.kubeconfig
	restConfig, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return errors.New("no cluster to connect to; run in a pod or give --kubeconfig")
	}
	if err != nil {
		return fmt.Errorf("read the kubeconfig: %w", err)
	}
	incluster.BypassProxy(restConfig)
	restConfig.QPS, restConfig.Burst = 50, 100

	enabled := s.enabled()
	mgr, err := controller.NewManager(restConfig, s.Options, func(options *manager.Options) {
		for _, p := range enabled {
			if p.configure != nil {
				p.configure(options)
			}
		}
	})
	if err != nil {
		return err
	}
	for _, p := range enabled {
		if err := p.setup(ctx, mgr, s.Options); err != nil {
			return fmt.Errorf("set up %s: %w", p.name, err)
		}
	}
	return mgr.Start(ctx)
}
