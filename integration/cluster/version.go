package cluster

import (
	"encoding/json"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/version"
)

// Version returns the API server's own account of its version, such as "1.30".
func (c *Cluster) Version() (string, error) {
	body, err := c.Get("/version")
	if err != nil {
		return "", err
	}
	var info version.Info
	if err := json.Unmarshal(body, &info); err != nil {
		return "", fmt.Errorf("read the API server's version: %w", err)
	}
	return info.Major + "." + strings.TrimSuffix(info.Minor, "+"), nil
}

// checkVersion keeps a run that asked for one version from passing on another.
func (c *Cluster) checkVersion(wanted string) error {
	if wanted == "" {
		return nil
	}
	got, err := c.Version()
	if err != nil || got == wanted {
		return err
	}
	return fmt.Errorf("KUBERNETES_VERSION is %s, but the kube-apiserver on PATH is %s; "+
		"run `make test-cluster KUBERNETES_VERSION=%[1]s`, which installs the right one and puts it first", wanted, got)
}
