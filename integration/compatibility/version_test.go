package compatibility

import (
	"bytes"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/lustre-agent/lustre-agent/integration/cluster"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/ownmounts"
)

// workDir holds the releases' files and every version's programs, until the last test has ended.
var workDir string

func TestMain(m *testing.M) {
	ownmounts.Enter()
	var err error
	if workDir, err = os.MkdirTemp("", "lustre-agent-compatibility-"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(workDir)
	m.Run()
}

// version is the source of a release, or of today's code.
type version struct{ name, root string }

func today(t *testing.T) version {
	root, err := cluster.RepositoryRoot()
	lab.Check(t, err)
	// go test repeats a cached result unless a file that the test looked at has changed.
	// It does not see what go build or helm read, so look at that here.
	for _, dir := range []string{"agent", "daemonset", "integration", "internal", "kmod"} {
		lab.Check(t, filepath.WalkDir(filepath.Join(root, dir), func(_ string, _ fs.DirEntry, err error) error { return err }))
	}
	return version{name: "today", root: root}
}

// eachRelease runs a subtest for each release.
func eachRelease(t *testing.T, test func(t *testing.T, release, now version)) {
	now := today(t)
	names := strings.Fields(now.read(t, "integration/compatibility/releases.txt"))
	if len(names) == 0 {
		t.Fatal("releases.txt names no release")
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			release := version{name: name, root: filepath.Join(workDir, name, "source")}
			if _, err := os.Stat(filepath.Join(release.root, "go.mod")); err != nil {
				now.run(t, now.path("scripts/extract-release.sh"), name, release.root)
			}
			test(t, release, now)
		})
	}
}

// eachHandOver runs a subtest for the upgrade from each release, and one for the roll-back to it.
func eachHandOver(t *testing.T, test func(t *testing.T, writer, reader version)) {
	eachRelease(t, func(t *testing.T, release, now version) {
		t.Run("upgrade", func(t *testing.T) { test(t, release, now) })
		t.Run("roll-back", func(t *testing.T) { test(t, now, release) })
	})
}

func (v version) path(name string) string { return filepath.Join(v.root, name) }

func (v version) read(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(v.path(name))
	lab.Check(t, err)
	return string(content)
}

// run runs a command in the version's root, and returns its standard output.
func (v version) run(t *testing.T, name string, args ...string) string {
	t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Dir = v.root
	out, err := output(cmd)
	if err != nil {
		t.Fatalf("%s: %v", v.name, err)
	}
	return out
}

// build compiles a package or a Go file against the version's code, once, and returns the program's path.
func (v version) build(t *testing.T, source string) string {
	t.Helper()
	program := filepath.Join(workDir, v.name, strings.TrimSuffix(filepath.Base(source), ".go"))
	if _, err := os.Stat(program); err != nil {
		// With -trimpath, a package that has not changed since the release is compiled only once.
		v.run(t, "env", "CGO_ENABLED=0", "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", program, source)
	}
	return program
}

func (v version) agent(t *testing.T) string { return v.build(t, "./agent/cmd/lustre-agent") }

// start runs one of the version's programs until stop is called or the test ends. Its log is shown if the test fails.
func (v version) start(t *testing.T, cmd *exec.Cmd) (stop func()) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	lab.Check(t, cmd.Start())
	stop = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	t.Cleanup(func() {
		stop()
		if t.Failed() {
			t.Logf("%s of %s:\n%s", filepath.Base(cmd.Path), v.name, &stderr)
		}
	})
	return stop
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &stderr)
	}
	return string(out), err
}

// replaceIn stands for a change of format: it replaces text in a file that must hold it.
func replaceIn(t *testing.T, path, old, replacement string) {
	t.Helper()
	content, err := os.ReadFile(path)
	lab.Check(t, err)
	lab.Check(t, os.WriteFile(path, []byte(replace(t, string(content), old, replacement)), 0o600))
}

func replace(t *testing.T, text, old, replacement string) string {
	t.Helper()
	if !strings.Contains(text, old) {
		t.Fatalf("there is no %q to replace in:\n%.1000s", old, text)
	}
	return strings.ReplaceAll(text, old, replacement)
}
