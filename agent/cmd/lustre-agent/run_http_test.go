package main

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestRunServesHTTPAtThePrintedURL(t *testing.T) {
	dir := t.TempDir()
	config := filepath.Join(dir, "scratch.yaml")
	resource := `{apiVersion: lustre-agent.io/v1, kind: LustreFileSystem, metadata: {name: scratch}, spec: {source: "10.0.0.1@tcp:/testfs", mountRoot: /mnt/scratch}}`
	if err := os.WriteFile(config, []byte("---\n"+resource), 0o600); err != nil {
		t.Fatal(err)
	}
	agent := exec.CommandContext(t.Context(), "lustre-agent", "run", "--simulate-dir", filepath.Join(dir, "node"), "--config", config, "--listen", "127.0.0.1:0")
	stdout, err := agent.StdoutPipe()
	if err == nil {
		err = agent.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = agent.Wait() })
	url, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	get := func(path string) string {
		response, err := http.Get(strings.TrimSpace(url) + path)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = response.Body.Close() }()
		body, _ := io.ReadAll(response.Body) // a short body fails the comparison
		return string(body)
	}
	for path, want := range map[string]string{
		"/metrics": `lustre_agent_filesystem_ready{filesystem="scratch"} 1`,
		"/healthz": "ok\n",
		"/readyz":  "ok\n",
		"/status":  `"simulated": true`,
		"/doctor":  `"simulated":true`,
	} {
		for deadline := time.Now().Add(time.Minute); !strings.Contains(get(path), want); time.Sleep(50 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("GET %s = %s; want %q in it", path, get(path), want)
			}
		}
	}
}
