package incluster

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"k8s.io/client-go/rest"
)

func TestBypassProxy(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "fd00::1")
	t.Setenv("KUBERNETES_SERVICE_PORT", "443")
	const service = "https://[fd00::1]:443"
	named := http.ProxyURL(&url.URL{Scheme: "http", Host: "proxy.example.com"})
	for _, tt := range []struct {
		name   string
		config rest.Config
		want   string
	}{
		{"the pod's own API server", rest.Config{Host: service}, "<nil>"},
		{"another server", rest.Config{Host: "https://api.example.com"}, "the environment's"},
		{"a kubeconfig's proxy", rest.Config{Host: service, Proxy: named}, "http://proxy.example.com"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			BypassProxy(&tt.config)
			got := "the environment's"
			if tt.config.Proxy != nil {
				proxy, _ := tt.config.Proxy(nil)
				got = fmt.Sprint(proxy)
			}
			if got != tt.want {
				t.Errorf("the proxy for %s is %s; want %s", tt.config.Host, got, tt.want)
			}
		})
	}
}
