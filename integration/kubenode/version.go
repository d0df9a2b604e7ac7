package kubenode

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/lustre-agent/lustre-agent/integration/cluster"
	"github.com/lustre-agent/lustre-agent/integration/lab"
)

// Version is a chart with its image.
type Version struct {
	// Chart is the chart's directory.
	Chart string
	tag   string
}

// Today is this checkout, whose image is on every node.
func Today(t testing.TB) Version {
	t.Helper()
	root, err := cluster.RepositoryRoot()
	lab.Check(t, err)
	return Version{Chart: filepath.Join(root, "daemonset"), tag: agentTag}
}

// Released builds a release from git's history, and gives a node its image.
func (c *Cluster) Released(t testing.TB, name string, node *lab.Guest) Version {
	t.Helper()
	root, err := cluster.RepositoryRoot()
	lab.Check(t, err)
	source := t.TempDir()
	extract := exec.Command(filepath.Join(root, "scripts", "extract-release.sh"), name, source)
	extract.Dir = root
	run(t, extract)
	archive := "agent-image-" + name + ".tar"
	lab.Check(t, buildAgentImage(source, name, filepath.Join(c.Lab.Dir(), archive)))
	node.Sh(t, "ctr --namespace=k8s.io images import %s", filepath.Join(lab.SharedDir, archive))
	return Version{Chart: filepath.Join(source, "daemonset"), tag: name}
}
