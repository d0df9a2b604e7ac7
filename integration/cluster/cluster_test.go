package cluster

import (
	"net/http"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
)

func TestAnotherVersionThanAskedForIsRefused(t *testing.T) {
	t.Setenv("KUBERNETES_VERSION", "1.3")
	c, err := New(Options{NoCRDs: true})
	if err == nil {
		c.Close()
	}
	if err == nil || !strings.Contains(err.Error(), "KUBERNETES_VERSION is 1.3, but the kube-apiserver on PATH is 1.") {
		t.Errorf("got %v; want an error that names both versions", err)
	}
}

func TestServiceAccountsObeyRBAC(t *testing.T) {
	c := Start(t, Options{Scheduler: true, ControllerManager: true, NoCRDs: true})
	config, err := c.ServiceAccount("default", "default", "")
	if err != nil {
		t.Fatal(err)
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]int{"/api": http.StatusOK, "/api/v1/nodes": http.StatusForbidden} {
		response, err := client.Get(c.URL + path)
		if err != nil {
			t.Fatal(err)
		}
		_ = response.Body.Close()
		if response.StatusCode != want {
			t.Errorf("GET %s = %s; want %d", path, response.Status, want)
		}
	}
}
