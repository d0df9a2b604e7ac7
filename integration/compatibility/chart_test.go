package compatibility

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/lustre-agent/lustre-agent/integration/lab"
)

// `helm upgrade --reuse-values` gives the new templates the old chart's defaults, in which no new value is set.
func TestChartRendersWithTheReleasesDefaults(t *testing.T) {
	eachRelease(t, func(t *testing.T, release, now version) {
		lab.Check(t, renderWithDefaults(t, now, release.read(t, valuesFile)))
	})
}

func TestMissingDefaultIsFound(t *testing.T) {
	now := today(t)
	values := decode(t, now.read(t, valuesFile))
	delete(values, "metrics")
	if err := renderWithDefaults(t, now, encode(values)); err == nil || !strings.Contains(err.Error(), "nil pointer") {
		t.Errorf("got %v; want helm to stumble on the missing value", err)
	}
}

// renderWithDefaults renders a version's chart, with its optional parts, on another values.yaml.
func renderWithDefaults(t *testing.T, v version, defaults string) error {
	copied := version{root: t.TempDir()}
	copyChart(t, v, copied)
	lab.Check(t, os.WriteFile(copied.path(valuesFile), []byte(defaults), 0o600))
	for _, platform := range []string{"kubernetes", "eks", "openshift"} {
		_, err := output(exec.Command("helm", "template", copied.path("daemonset"),
			"--kube-version=1.30.0", "--api-versions=monitoring.coreos.com/v1/PodMonitor",
			"--set=platform="+platform, "--set=fsx.enabled=true", "--set=fileSystems.scratch.mountRoot=/mnt/scratch"))
		if err != nil {
			return err
		}
	}
	return nil
}

func copyChart(t *testing.T, from, to version) {
	t.Helper()
	lab.Check(t, os.CopyFS(to.path("daemonset"), os.DirFS(from.path("daemonset"))))
}
