package cluster

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Command returns a command, such as helm, that reaches the cluster as its administrator.
func (c *Cluster) Command(name string, args ...string) *exec.Cmd {
	cmd := c.network.Command(name, args...)
	cmd.Env = append(cmd.Environ(), "KUBECONFIG="+c.Kubeconfig, "KUBECACHEDIR="+c.path("kubectl-cache"))
	return cmd
}

// Kubectl runs kubectl as the administrator and returns its output. An error includes what it wrote to stderr.
func (c *Cluster) Kubectl(args ...string) (string, error) { return c.kubectl("", args...) }

// Apply is `kubectl apply` of one or more YAML documents.
func (c *Cluster) Apply(manifest string) error {
	// Without the marker, kubectl before 1.33 takes YAML that starts with a brace for JSON.
	_, err := c.kubectl("---\n"+manifest, "apply", "--filename=-")
	return err
}

func (c *Cluster) kubectl(stdin string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := c.Command("kubectl", args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(out), err
}

// Get reads a path of the API server, such as /metrics, as the administrator. It is much cheaper than kubectl.
func (c *Cluster) Get(path string) ([]byte, error) {
	response, err := c.admin.Get(c.URL + path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", path, response.Status, body)
	}
	return body, err
}

// InstallCRDs applies daemonset/crds and waits until the kinds are served.
func (c *Cluster) InstallCRDs() error {
	root, err := RepositoryRoot()
	if err != nil {
		return err
	}
	files, _ := filepath.Glob(filepath.Join(root, "daemonset", "crds", "*lustre*.yaml"))
	if len(files) == 0 {
		return fmt.Errorf("no CRDs in %s/daemonset/crds", root)
	}
	names, err := c.Kubectl("apply", "--server-side", "--validate=false", "--filename="+strings.Join(files, ","), `--output=go-template={{range .items}}{{.metadata.name}} {{end}}`)
	if err != nil {
		return err
	}
	return c.waitFor("the CRDs", func() error {
		_, err := c.Kubectl("get", strings.Join(strings.Fields(names), ","))
		return err
	})
}

// Eventually polls until check returns nil. After two minutes it fails the test with the last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(2 * time.Minute)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still not so after two minutes: %v", err)
		}
		time.Sleep(pause)
	}
}
