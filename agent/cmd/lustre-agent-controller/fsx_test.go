package main

import (
	"context"
	"fmt"
	"net"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/lustre-agent/lustre-agent/integration/cluster"
	"github.com/lustre-agent/lustre-agent/integration/fsxserver"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// installChart returns the address at which the API server looks for admission.
func installChart(t *testing.T, c *cluster.Cluster) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	must(t, c.ApplyChart(listener.Addr()))
	return listener.Addr().String()
}

func TestWithNoRegionAdmissionWorksAndFSxSaysWhy(t *testing.T) {
	log.SetLogger(logr.Discard())
	api := &fsxserver.Server{}
	server := httptest.NewServer(api)
	defer server.Close()
	for _, variable := range append(fsxserver.Environment(server.URL), "AWS_REGION=", "AWS_DEFAULT_REGION=") {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	root, err := cluster.RepositoryRoot()
	must(t, err)
	c := cluster.Start(t, cluster.Options{APIServerFlags: []string{"--allow-privileged", "--enable-aggregator-routing=false"}})
	s, err := parseFlags([]string{
		"--fsx", "--fsx-region=", "--namespace=lustre-agent", "--kubeconfig", c.Kubeconfig,
		"--admission-listen", installChart(t, c), "--health-listen=", "--metrics-listen=",
	})
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- run(ctx, s) }()
	defer func() {
		cancel()
		must(t, <-ended)
	}()

	for _, args := range [][]string{
		{"label", "namespace", "default", "lustre-agent.io/inject=true"},
		{"annotate", "namespace", "default", "lustre-agent.io/uid=1234", "lustre-agent.io/gid=1234"},
		{"apply", "-f", filepath.Join(root, "daemonset/examples/fsx-attach.yaml")},
		{"apply", "-f", filepath.Join(root, "daemonset/examples/fsx-claim.yaml")},
		// This cluster has no volume binder to say so.
		{"annotate", "pvc", "training-data", "volume.kubernetes.io/storage-provisioner=lustre-agent.io"},
	} {
		_, err := c.Kubectl(args...)
		must(t, err)
	}
	await := func(want string, args ...string) {
		t.Helper()
		cluster.Eventually(t, func() error {
			got, err := c.Kubectl(args...)
			if err != nil || !strings.Contains(got, want) {
				return fmt.Errorf("kubectl %v printed %q, %v; want %q", args, got, err, want)
			}
			return nil
		})
	}
	await("runAsUser: 1234", "run", "job", "--image=job", "--labels=lustre-agent.io/mount=true", "--dry-run=server", "-o=yaml")
	const want = "NoRegion: the AWS region is not known; set --fsx-region"
	await(want, "get", "lustrefilesystems.lustre-agent.io", "datasets",
		`-o=jsonpath={range .status.conditions[?(@.type=="FSxAvailable")]}{.reason}: {.message}{end}`)
	await(want, "get", "events", "--field-selector=involvedObject.name=training-data",
		`-o=jsonpath={range .items[*]}{.reason}: {.message}{end}`)
	if calls := api.Calls(""); calls != 0 {
		t.Errorf("AWS was called %d times; want none", calls)
	}
}
