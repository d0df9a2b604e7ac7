package main

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/metrics"
)

func TestPortCheckKnowsItsOwnAnswer(t *testing.T) {
	healthy := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	anotherAgent := newPortCheck(metrics.ServerOptions{Address: ":9988"}).mark(healthy)
	for _, tt := range []struct {
		name     string
		certFile string
		other    http.Handler
	}{
		{name: "this agent"},
		{name: "this agent, with TLS", certFile: "tls.crt"},
		{name: "another program", other: healthy},
		{name: "another agent", other: anotherAgent},
	} {
		t.Run(tt.name, func(t *testing.T) {
			// The check must go to the pod's address, as the kubelet does. Nothing listens on 127.0.0.1.
			t.Setenv("AGENT_POD_IP", "127.0.0.2")
			listener, err := net.Listen("tcp", "127.0.0.2:0")
			if err != nil {
				t.Fatal(err)
			}
			_, port, _ := net.SplitHostPort(listener.Addr().String())
			check := newPortCheck(metrics.ServerOptions{Address: ":" + port, CertFile: tt.certFile})
			server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: check.mark(healthy)}}
			if tt.other != nil {
				server.Config.Handler = tt.other
			}
			if tt.certFile != "" {
				server.StartTLS()
			} else {
				server.Start()
			}
			defer server.Close()
			if got, want := check.reachesAgent(t.Context()), tt.other == nil; got != want {
				t.Errorf("%s reaches the agent: %t; want %t", check.url, got, want)
			}
		})
	}
}
