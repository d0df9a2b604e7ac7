// Package dump measures `lustre-agent import` on what kubectl prints for a large cluster.
package dump

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/lustre-agent/lustre-agent/integration/measure"
)

const (
	pairs = 5000
	runs  = 5
	limit = 64 << 20
)

// TestMain also serves as the programs that take much memory, since a child's peak starts at its parent's.
func TestMain(m *testing.M) {
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 3 && args[0] == "write-dump":
		err = writeDump(args[1], args[2] == "lustre")
	case len(args) == 2 && args[0] == "decode-whole":
		err = decodeWhole(args[1])
	default:
		os.Exit(m.Run())
	}
	if err != nil {
		log.Fatal(err)
	}
}

// decodeWhole is the baseline: one call of Kubernetes's library, which converts nothing.
func decodeWhole(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var list corev1.List
	return yaml.Unmarshal(data, &list)
}

// cost is the time and the peak resident memory of a program's runs.
type cost struct{ milliseconds, mebibytes measure.Series }

// run returns what the program printed.
func (c *cost) run(b *testing.B, cmd *exec.Cmd, wantCode int) string {
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	var err error
	c.milliseconds.Time(func() { err = cmd.Run() })
	if cmd.ProcessState.ExitCode() != wantCode {
		b.Fatalf("%s: %v; want exit code %d\n%.2000s", cmd, err, wantCode, &output)
	}
	c.mebibytes = append(c.mebibytes, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024)
	return output.String()
}

func (c *cost) report(b *testing.B, name string) {
	c.milliseconds.Report(b, name+"-ms")
	c.mebibytes.Report(b, name+"-MiB")
}

// piped gives import the file through a pipe, as the documented command does.
func piped(b *testing.B, agent, path string) *exec.Cmd {
	file, err := os.Open(path)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = file.Close() })
	cmd := exec.Command(agent, "import", "-")
	cmd.Stdin = io.MultiReader(file)
	return cmd
}

func BenchmarkImport(b *testing.B) {
	dir := b.TempDir()
	agent := filepath.Join(dir, "lustre-agent")
	new(cost).run(b, exec.Command("go", "build", "-o", agent, "../../agent/cmd/lustre-agent"), 0)

	for _, volumes := range []struct {
		kind   string
		claims int
	}{{"disks", pairs / lustreEvery}, {"lustre", pairs}} {
		for _, format := range []string{"yaml", "json"} {
			b.Run(volumes.kind+"/"+format, func(b *testing.B) {
				path := filepath.Join(dir, "dump."+format)
				new(cost).run(b, exec.Command(os.Args[0], "write-dump", path, volumes.kind), 0)
				var imported, baseline cost
				for range runs {
					output := imported.run(b, piped(b, agent, path), 0)
					if got := strings.Count(output, "claimName: "); got != volumes.claims {
						b.Fatalf("%d claims were imported; want %d", got, volumes.claims)
					}
					baseline.run(b, exec.Command(os.Args[0], "decode-whole", path), 0)
				}
				if info, err := os.Stat(path); err == nil {
					b.ReportMetric(float64(info.Size())/(1<<20), "dump-MiB")
				}
				imported.report(b, "import")
				baseline.report(b, "baseline")
			})
		}
	}

	b.Run("refusal", func(b *testing.B) {
		path := filepath.Join(dir, "large")
		if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, limit+1)); err != nil {
			b.Fatal(err)
		}
		var file, pipe cost
		for range runs {
			output := file.run(b, exec.Command(agent, "import", path), 2) + pipe.run(b, piped(b, agent, path), 2)
			if strings.Count(output, fmt.Sprintf("limit of %d MiB", limit>>20)) != 2 {
				b.Fatal(output)
			}
		}
		file.report(b, "file")
		pipe.report(b, "pipe")
	})
}
