package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/lustre-agent/lustre-agent/agent/node"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestASecondAgentWaits(t *testing.T) {
	m := &machine{options: node.Options{Log: slog.New(slog.DiscardHandler)}}
	must(t, m.openSimulated(""))
	defer m.close()
	m.options.Host.Simulated = false // A simulated node has no volumes.
	socket := filepath.Join(m.root, "k/plugins_registry/lustre-agent.io.sock")
	must(t, os.MkdirAll(filepath.Dir(socket), 0o700))
	firstAgent, err := m.options.Dirs.Lock()
	must(t, err)

	set := pflag.NewFlagSet("run", pflag.ContinueOnError)
	flags := addRunFlags(set)
	must(t, set.Parse([]string{"--config", t.TempDir(), "--kubelet-dir", "/k", "--listen", "127.0.0.1:0"}))
	ctx, stop := context.WithCancel(t.Context())
	printed, stdout := io.Pipe()
	ended := make(chan error)
	go func() {
		err := run(ctx, m, flags, stdout)
		_ = stdout.CloseWithError(err)
		ended <- err
	}()
	defer func() {
		stop()
		must(t, <-ended)
	}()

	url, err := bufio.NewReader(printed).ReadString('\n')
	must(t, err)
	response, err := http.Get(strings.TrimSpace(url) + "/healthz")
	must(t, err)
	must(t, response.Body.Close())
	if response.StatusCode != http.StatusOK {
		t.Errorf("while it waits, /healthz says %s; want 200", response.Status)
	}
	time.Sleep(time.Second)
	if _, err := os.Lstat(socket); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("while it waits, the kubelet's socket gives %v; want it left to the first agent", err)
	}

	must(t, firstAgent.Close())
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		_, err := os.Lstat(socket)
		if err == nil {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("the first agent has ended, and the second serves no volumes: %v", err)
		}
	}
}
