package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/rig"
)

func (s stage) play(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, lab.Patience)
	defer cancel()
	for i, scene := range []struct {
		title string
		play  func(context.Context) error
	}{
		{"Describe a file system. In a cluster this is what you give to kubectl apply.", s.describe},
		{"From a bare kernel to mounted.", s.bringUp},
		{"The server goes silent, and comes back.", s.outage},
		{"Metrics.", s.metrics},
	} {
		fmt.Printf("\n== %d. %s\n\n", i+1, scene.title)
		if err := scene.play(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s stage) describe(ctx context.Context) error {
	resource := rig.FileSystemYAML("scratch", s.server+"@tcp:/testfs", "mountOptions: [flock, noatime]")
	fmt.Print(strings.TrimPrefix(resource, "---\n"))
	return s.node.WriteConfig(ctx, resource)
}

func (s stage) bringUp(ctx context.Context) error {
	if err := s.show(ctx, 0, "apply", "--config", s.node.ConfigPath()); err != nil {
		return err
	}
	fmt.Printf("\n$ lustre-agent run --config %s &\n", s.node.ConfigPath())
	if err := s.node.Start(ctx, "--config", s.node.ConfigPath()); err != nil {
		return err
	}
	return s.await(ctx, "Watching", 0, rig.Ready)
}

func (s stage) outage(ctx context.Context) error {
	fmt.Printf("Dropping all traffic with %s.\n", s.server)
	heal, err := s.node.CutOff(s.server)
	if err != nil {
		return err
	}
	if err := s.await(ctx, "Noticed", 1, rig.Failing("scratch", snapshot.ServerUnreachable)); err != nil {
		return err
	}
	fmt.Println("\nLetting the traffic through again.")
	if err := heal(); err != nil {
		return err
	}
	return s.await(ctx, "Ready again", 0, rig.Ready)
}

func (s stage) metrics(ctx context.Context) error {
	_, page, err := rig.Get(ctx, s.node, "/metrics")
	if err != nil {
		return err
	}
	url, _ := s.node.HTTP()
	fmt.Printf("$ %s -s %s/metrics | grep -E '^lustre_agent_(ready|condition|filesystem_ready)'\n", s.curl, url)
	for line := range strings.Lines(string(page)) {
		for _, name := range []string{"ready", "condition", "filesystem_ready"} {
			if strings.HasPrefix(line, "lustre_agent_"+name) {
				fmt.Print(line)
			}
		}
	}
	fmt.Println("\nThe same address serves /status, /readyz and /healthz. On a real node the port is 9988.")
	return nil
}

// await says how long a condition took to come about, and shows the status then.
func (s stage) await(ctx context.Context, news string, exitCode int, condition rig.Condition) error {
	start := time.Now()
	if _, err := rig.Await(ctx, s.node, condition); err != nil {
		return err
	}
	fmt.Printf("%s after %.1f s.\n\n", news, time.Since(start).Seconds())
	return s.show(ctx, exitCode, "status")
}

func (s stage) show(ctx context.Context, exitCode int, args ...string) error {
	fmt.Println("$ lustre-agent", strings.Join(args, " "))
	result, err := s.node.Command(ctx, args...)
	fmt.Print(result.Stdout)
	if err == nil && result.ExitCode != exitCode {
		err = fmt.Errorf("%s exited with %d, not %d: %s", args[0], result.ExitCode, exitCode, result.Stderr)
	}
	return err
}
