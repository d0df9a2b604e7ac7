// Package incluster adjusts a Kubernetes client that runs in a pod.
package incluster

import (
	"net"
	"net/http"
	"net/url"
	"os"

	"k8s.io/client-go/rest"
)

// BypassProxy makes a client ignore $HTTPS_PROXY if it calls the API server at the address that the kubelet gave the pod.
// That variable is set for registries or for AWS, and a proxy outside the cluster cannot reach a Service's address.
//
// A client of any other server is left as it is, and so is one whose kubeconfig names a proxy.
func BypassProxy(config *rest.Config) {
	service := net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	if config.Proxy == nil && config.Host == "https://"+service {
		config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	}
}
