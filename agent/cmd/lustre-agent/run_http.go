package main

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/spf13/pflag"

	"github.com/lustre-agent/lustre-agent/agent/metrics"
)

const defaultListen = ":9988"

func init() { addExtension(serveHTTP) }

func serveHTTP(flags *pflag.FlagSet) func(context.Context, *runningAgent) error {
	var options metrics.ServerOptions
	flags.StringVar(&options.Address, "listen", defaultListen,
		"address of /metrics, /healthz, /readyz, /status and /doctor; empty for none; loopback by default under --simulate; with port 0 the URL is printed")
	flags.StringVar(&options.CertFile, "tls-cert-file", "", "serve HTTPS with this certificate")
	flags.StringVar(&options.KeyFile, "tls-key-file", "", "the certificate's key")
	flags.StringVar(&options.TokenFile, "token-file", "", "ask for the bearer token in this file, except at /healthz and /readyz; needs TLS")
	perTarget := flags.Bool("metrics-per-target", false, "add a series for each target")

	return func(ctx context.Context, running *runningAgent) error {
		if options.Address == "" {
			return nil
		}
		if running.Simulated && !flags.Changed("listen") {
			options.Address = "127.0.0.1" + defaultListen
		}
		server, err := metrics.NewServer(options, running.Log)
		if err != nil {
			return badInput(fmt.Errorf("--listen %s: %w", options.Address, err))
		}
		handler := metrics.NewHandler(metrics.Sources{
			Snapshot: running.Agent.Snapshot, Alive: running.Agent.Alive, Doctor: running.Doctor, PerTarget: *perTarget,
		})
		var group sync.WaitGroup
		defer group.Wait()
		if check := newPortCheck(options); running.FromCluster && check.port != 0 {
			handler = check.mark(handler)
			group.Go(func() { reportTakenPort(ctx, running, check) })
		}
		server.Run(ctx, handler, func(url string) {
			running.Log.Info("serving HTTP", "url", url)
			if strings.HasSuffix(options.Address, ":0") {
				fmt.Println(url)
			}
		})
		return nil
	}
}

// reportTakenPort tells the cluster of a clash, which the agent cannot tell anyone over HTTP.
func reportTakenPort(ctx context.Context, running *runningAgent, check *portCheck) {
	link, err := clusterLink(running)
	if err != nil {
		return // serveCluster ends the agent with this error.
	}
	check.watch(ctx, func(takenPort int) {
		if !running.Agent.Alive() {
			// The controller excuses an unready pod whose port is taken, and must not excuse one that hangs.
			takenPort = 0
		}
		link.SetTakenPort(takenPort)
	})
}
