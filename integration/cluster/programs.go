package cluster

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

func (c *Cluster) startEtcd(clientPort, peerPort int) error {
	c.etcdURL = fmt.Sprintf("http://127.0.0.1:%d", clientPort)
	peerURL := fmt.Sprintf("http://127.0.0.1:%d", peerPort)
	return c.startOther("etcd",
		"--data-dir="+c.path("etcd"),
		"--listen-client-urls="+c.etcdURL,
		"--advertise-client-urls="+c.etcdURL,
		"--listen-peer-urls="+peerURL,
		"--initial-advertise-peer-urls="+peerURL,
		"--initial-cluster=default="+peerURL,
		"--unsafe-no-fsync",
		"--log-level=warn",
	)
}

// StartAPIServer starts the API server again after [Cluster.StopAPIServer], and waits until it is ready.
func (c *Cluster) StartAPIServer() error {
	if c.apiServer != nil {
		return errors.New("the API server is running already")
	}
	flags := []string{
		"--etcd-servers=" + c.etcdURL,
		"--bind-address=" + c.network.Address.String(),
		"--advertise-address=" + c.network.Address.String(),
		"--secure-port=" + strconv.Itoa(c.port),
		"--tls-cert-file=" + c.path(serverCertFile),
		"--tls-private-key-file=" + c.path(serverKeyFile),
		"--client-ca-file=" + c.path(authorityFile),
		"--kubelet-client-certificate=" + c.path(serverCertFile),
		"--kubelet-client-key=" + c.path(serverKeyFile),
		"--kubelet-preferred-address-types=InternalIP",
		"--authorization-mode=Node,RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + c.path(serverKeyFile),
		"--service-account-signing-key-file=" + c.path(serverKeyFile),
		"--service-cluster-ip-range=10.96.0.0/16",
		// No kube-proxy runs, so webhooks are reached at their endpoints.
		"--enable-aggregator-routing",
		"--allow-privileged",
	}
	if c.network.Address.IsLoopback() {
		// An Endpoints object cannot hold a loopback address.
		flags = append(flags, "--endpoint-reconciler-type=none")
	}
	if !c.options.ControllerManager {
		flags = append(flags, "--disable-admission-plugins=ServiceAccount")
	}
	server, err := c.spawn("kube-apiserver", append(flags, c.options.APIServerFlags...))
	if err != nil {
		return err
	}
	c.apiServer = server
	return c.waitFor("the API server", func() error {
		if _, err := c.Get("/readyz"); err != nil {
			return err
		}
		_, err := c.Get("/api/v1/namespaces/default")
		return err
	})
}

// StopAPIServer kills the API server. etcd keeps its data.
func (c *Cluster) StopAPIServer() {
	if c.apiServer != nil {
		c.apiServer.kill()
		c.apiServer = nil
	}
}

func (c *Cluster) startControllers() error {
	common := []string{"--kubeconfig=" + c.Kubeconfig, "--leader-elect=false", "--secure-port=0"}
	if c.options.Scheduler {
		if err := c.startOther("kube-scheduler", common...); err != nil {
			return err
		}
	}
	if !c.options.ControllerManager {
		return nil
	}
	common = append(common,
		"--root-ca-file="+c.path(authorityFile),
		"--service-account-private-key-file="+c.path(serverKeyFile),
		"--flex-volume-plugin-dir="+c.path("flexvolume"),
		"--controller-start-interval=0",
		"--kube-api-qps=200",
		"--kube-api-burst=400",
	)
	if err := c.startOther("kube-controller-manager", append(common, c.options.ControllerManagerFlags...)...); err != nil {
		return err
	}
	return c.waitFor("the default service account", func() error {
		_, err := c.Get("/api/v1/namespaces/default/serviceaccounts/default")
		return err
	})
}

func (c *Cluster) startOther(name string, flags ...string) error {
	p, err := c.spawn(name, flags)
	if err == nil {
		c.others = append(c.others, p)
	}
	return err
}

// freePorts stays below the kernel's ephemeral range, so that no outgoing connection takes the port of a stopped server.
func freePorts(count int) ([]int, error) {
	const first, last = 15000, 30000
	var ports []int
	for range 1000 {
		port := first + rand.IntN(last-first)
		listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
		if err != nil {
			continue
		}
		defer func() { _ = listener.Close() }()
		if ports = append(ports, port); len(ports) == count {
			return ports, nil
		}
	}
	return nil, fmt.Errorf("no free port on loopback between %d and %d", first, last)
}
