//go:build kernel || lustre

package modules

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/lustre-agent/lustre-agent/integration/lab"
)

var buildAgent = sync.OnceValues(func() (string, error) { return lab.Build("agent/cmd/lustre-agent") })

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		lab.Check(t, err)
		return value
	}
}

// sh runs a script on the host, with the agent on its PATH and the given words as its arguments.
func sh(t testing.TB, script string, args ...string) string {
	t.Helper()
	out, err := trySh(t, script, args...)
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return out
}

func trySh(t testing.TB, script string, args ...string) (string, error) {
	t.Helper()
	bin := t.TempDir()
	lab.Check(t, os.Symlink(must(buildAgent())(t), filepath.Join(bin, "lustre-agent")))
	cmd := exec.CommandContext(lab.Context(t), "bash", append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)...)
	cmd.Env = append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"))
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return value
}

func wantText(t testing.TB, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q\ndoes not say %q", got, part)
		}
	}
}
