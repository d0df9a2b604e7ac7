package cluster

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

const (
	authorityFile  = "ca.crt"
	serverCertFile = "server.crt"
	serverKeyFile  = "server.key"
)

func (c *Cluster) writeCredentials() error {
	var err error
	if c.authority, err = newAuthority(); err != nil {
		return err
	}
	certificate, key, err := c.authority.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "kube-apiserver", Organization: []string{"system:masters"}},
		IPAddresses: []net.IP{c.network.Address.AsSlice(), net.IPv4(10, 96, 0, 1), net.IPv4(127, 0, 0, 1)},
		DNSNames:    []string{"kubernetes.default.svc"},
	})
	if err != nil {
		return err
	}
	if c.Config, err = c.User("admin", "system:masters"); err != nil {
		return err
	}
	if c.admin, err = rest.HTTPClientFor(c.Config); err != nil {
		return err
	}
	c.admin.Timeout = time.Minute
	c.Kubeconfig = c.path("admin.kubeconfig")
	return errors.Join(
		os.WriteFile(c.path(authorityFile), c.authority.pem, 0o600),
		os.WriteFile(c.path(serverCertFile), certificate, 0o600),
		os.WriteFile(c.path(serverKeyFile), key, 0o600),
		os.WriteFile(c.Kubeconfig, KubeconfigFor(c.Config), 0o600),
	)
}

func (c *Cluster) anonymous() *rest.Config {
	return &rest.Config{Host: c.URL, Dial: c.network.Dial, QPS: -1, TLSClientConfig: rest.TLSClientConfig{CAData: c.authority.pem}}
}

// User returns the credentials of any user. A kubelet is User("system:node:NAME", "system:nodes").
func (c *Cluster) User(name string, groups ...string) (*rest.Config, error) {
	config := c.anonymous()
	var err error
	config.CertData, config.KeyData, err = c.authority.issue(&x509.Certificate{Subject: pkix.Name{CommonName: name, Organization: groups}})
	return config, err
}

// ServiceAccount returns a real token of an existing service account. If pod is not empty the token
// is bound to that pod, and so names the pod's node.
func (c *Cluster) ServiceAccount(namespace, name, pod string) (*rest.Config, error) {
	args := []string{"create", "token", name, "--namespace", namespace, "--duration=24h"}
	if pod != "" {
		args = append(args, "--bound-object-kind=Pod", "--bound-object-name", pod)
	}
	token, err := c.Kubectl(args...)
	if err != nil {
		return nil, err
	}
	config := c.anonymous()
	config.BearerToken = strings.TrimSpace(token)
	return config, nil
}

// KubeconfigFor returns a self-contained kubeconfig file for credentials that this package made.
func KubeconfigFor(config *rest.Config) []byte {
	encode := base64.StdEncoding.EncodeToString
	return fmt.Appendf(nil, `apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: %q, tls-server-name: %q, certificate-authority-data: %q}}]
users: [{name: test, user: {client-certificate-data: %q, client-key-data: %q, token: %q}}]
`, config.Host, config.ServerName, encode(config.CAData), encode(config.CertData), encode(config.KeyData), config.BearerToken)
}

// WriteKubeconfig returns the path of a file with [KubeconfigFor], which lasts as long as the test.
func WriteKubeconfig(t testing.TB, config *rest.Config) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(path, KubeconfigFor(config), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
