package cluster

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"
)

// ChartNamespace is where [Cluster.ApplyChart] puts the chart.
const ChartNamespace = "lustre-agent"

// ApplyChart applies the chart with its defaults and helm's further flags. None of its pods runs, since there is no kubelet.
//
// With no kube-proxy either, the webhooks' Service is made to name the loopback address at which the test serves them.
// The API server needs --allow-privileged and --enable-aggregator-routing=false.
func (c *Cluster) ApplyChart(webhooks net.Addr, flags ...string) error {
	root, err := RepositoryRoot()
	if err != nil {
		return err
	}
	host, port, err := net.SplitHostPort(webhooks.String())
	if err != nil {
		return err
	}
	args := []string{"template", "lustre-agent", filepath.Join(root, "daemonset"), "--kube-version=1.34.0", "--namespace=" + ChartNamespace}
	chart, err := c.Command("helm", append(args, flags...)...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("helm template: %w\n%s", err, chart)
	}
	toLoopback := strings.NewReplacer(
		"port: 443", "port: "+port,
		"spec:\n  selector:", "spec:\n  type: ExternalName\n  externalName: "+host+"\n  selector:",
	)
	documents := []string{"{apiVersion: v1, kind: Namespace, metadata: {name: " + ChartNamespace + "}}"}
	for document := range strings.SplitSeq(string(chart), "\n---\n") {
		if strings.Contains(document, "/templates/admission.yaml\n") {
			document = toLoopback.Replace(document)
		}
		documents = append(documents, document)
	}
	return c.Apply(strings.Join(documents, "\n---\n"))
}
