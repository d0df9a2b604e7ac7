// Package cluster runs a real Kubernetes control plane for tests, from the programs on PATH.
//
// RBAC, the node authorizer and service account tokens are on. The programs die with the test
// process, even when it is killed. A start costs several seconds of CPU, so share one cluster
// among the tests of a package: call [New] in TestMain, or use subtests.
//
// If KUBERNETES_VERSION is set, an API server of another version is an error.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"k8s.io/client-go/rest"
)

// Options say what to run, and where. The zero value is etcd and kube-apiserver on loopback, with our CRDs.
type Options struct {
	Scheduler bool
	// ControllerManager also turns on the ServiceAccount admission plugin, which refuses pods without it.
	ControllerManager bool
	// NoCRDs leaves it to the test to call [Cluster.InstallCRDs] or to install the chart.
	NoCRDs bool

	// Extra flags come last, so they win.
	APIServerFlags         []string
	ControllerManagerFlags []string

	// Network moves the cluster from loopback into a network namespace.
	Network *Network
}

// Network is a network namespace. Its loopback interface must be up.
type Network struct {
	// Address is where the API server listens.
	Address netip.Addr
	// Command is exec.Command inside the namespace. A wrapper must exec the program, not fork it.
	Command func(name string, args ...string) *exec.Cmd
	// Dial connects from inside the namespace.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Cluster is a running control plane.
type Cluster struct {
	// URL is the API server's address. It stays the same across a restart.
	URL string
	// Config and Kubeconfig, a file, are those of an administrator. Config has no client-side rate limit.
	Config     *rest.Config
	Kubeconfig string

	options   Options
	network   Network
	dir       string
	authority *authority
	admin     *http.Client
	port      int
	etcdURL   string
	apiServer *process
	others    []*process
}

// Start starts a cluster that ends with the test. If the test fails, the ends of the programs' logs are shown.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	c, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.Logs())
		}
		c.Close()
	})
	return c
}

// New starts a cluster and waits until it serves. The caller must call [Cluster.Close].
func New(options Options) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "lustre-agent-cluster-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{options: options, dir: dir}
	c.network = Network{Address: netip.MustParseAddr("127.0.0.1"), Command: exec.Command}
	if options.Network != nil {
		c.network = *options.Network
	}
	if err := c.start(); err != nil {
		c.Close()
		return nil, fmt.Errorf("start the test cluster: %w", err)
	}
	return c, nil
}

func (c *Cluster) start() error {
	ports, err := freePorts(3)
	if err != nil {
		return err
	}
	c.port = ports[0]
	c.URL = "https://" + netip.AddrPortFrom(c.network.Address, uint16(c.port)).String()
	if err := c.writeCredentials(); err != nil {
		return err
	}
	if err := c.startEtcd(ports[1], ports[2]); err != nil {
		return err
	}
	if err := c.StartAPIServer(); err != nil {
		return err
	}
	if err := c.checkVersion(os.Getenv("KUBERNETES_VERSION")); err != nil {
		return err
	}
	if !c.options.NoCRDs {
		if err := c.InstallCRDs(); err != nil {
			return err
		}
	}
	return c.startControllers()
}

// Close stops the programs and removes their files.
func (c *Cluster) Close() {
	c.StopAPIServer()
	for _, p := range c.others {
		p.kill()
	}
	_ = os.RemoveAll(c.dir)
}

// Logs returns the end of each program's log.
func (c *Cluster) Logs() string {
	var text string
	paths, _ := filepath.Glob(c.path("*.log"))
	for _, path := range paths {
		text += fmt.Sprintf("--- %s\n%s\n", filepath.Base(path), tail(path))
	}
	return text
}

func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }

// RepositoryRoot returns the directory of go.mod, looking upward from the working directory.
func RepositoryRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("no go.mod above the working directory; run the tests inside the repository")
}
