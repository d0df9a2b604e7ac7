package scripts

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// releasedModule is laid out like this repository.
var releasedModule = map[string]string{
	"go.mod":                     "module example.com/m\n\ngo 1.26\n",
	"go.sum":                     "",
	"agent/host/host.go":         "package host\n\ntype Host interface{ Name() string }\n",
	"agent/cmd/agent/main.go":    "package main\n\nfunc Run() {}\n\nfunc main() {}\n",
	"agent/internal/own/own.go":  "package own\n\nfunc Do() {}\n",
	"kmod/load.go":               "package kmod\n\nfunc Load(path string) {}\n",
	"kmod/oci/pull.go":           "package oci\n\nfunc Pull() {}\n",
	"internal/kmsg/kmsg.go":      "package kmsg\n\nfunc Read() {}\n",
	"integration/lab/harness.go": "package lab\n\nfunc Boot() {}\n",
}

func TestCheckAPI(t *testing.T) {
	repository := t.TempDir()
	writeFiles(t, repository, releasedModule)
	git(t, repository, "init")
	git(t, repository, "add", ".")
	git(t, repository, "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=Release")

	t.Run("additions, and changes to what is not promised, pass", func(t *testing.T) {
		writeFiles(t, repository, map[string]string{
			"kmod/load.go":               "package kmod\n\nfunc Load(path string) {}\n\nfunc Unload() {}\n",
			"agent/cmd/agent/main.go":    "package main\n\nfunc main() {}\n",
			"agent/internal/own/own.go":  "package own\n",
			"internal/kmsg/kmsg.go":      "package kmsg\n",
			"integration/lab/harness.go": "package lab\n",
		})
		if out, err := checkAPI(t, repository, "HEAD"); err != nil {
			t.Errorf("got %v; want success\n%s", err, out)
		}
	})

	t.Run("each break is named", func(t *testing.T) {
		writeFiles(t, repository, map[string]string{
			"agent/host/host.go": "package host\n\ntype Host interface {\n\tName() string\n\tCPUs() int\n}\n",
			"kmod/load.go":       "package kmod\n\nfunc Load(path string, force bool) {}\n",
		})
		git(t, repository, "rm", "-r", "kmod/oci")
		out, err := checkAPI(t, repository, "HEAD")
		for _, want := range []string{"Host.CPUs: added", "Load: changed", "kmod/oci: removed"} {
			if err == nil || !strings.Contains(out, want) {
				t.Errorf("got %v; want a failure with %q\n%s", err, want, out)
			}
		}
	})

	t.Run("a missing release fails, with the fix", func(t *testing.T) {
		if out, err := checkAPI(t, repository, "v9.9.9"); err == nil || !strings.Contains(out, "git fetch") {
			t.Errorf("got %v; want a failure that says how to fetch the release\n%s", err, out)
		}
	})
}

func checkAPI(t *testing.T, repository, release string) (string, error) {
	script, err := filepath.Abs("check-api.sh")
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(script, release)
	cmd.Dir = repository
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func writeFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func git(t *testing.T, dir string, args ...string) {
	t.Helper()
	cmd := exec.Command("git", args...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}
