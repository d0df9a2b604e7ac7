package metrics

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func TestPaths(t *testing.T) {
	sick, well, early := sourcesOf(troubledNode()), sourcesOf(&snapshot.Node{Ready: true}), sourcesOf(nil)
	stopped, failing := well, well
	stopped.Alive = func() bool { return false }
	failing.Doctor = func(context.Context) ([]byte, error) { return nil, errors.New("no route") }
	for _, tt := range []struct {
		name         string
		sources      Sources
		method, path string
		code         int
		body         string
	}{
		{"an outage does not fail liveness", sick, "GET", "/healthz", 200, "ok"},
		{"a stopped loop does", stopped, "GET", "/healthz", 503, "stopped"},
		{"ready", well, "GET", "/readyz", 200, "ok"},
		{"not ready gives the reason", sick, "GET", "/readyz", 503, "ServerUnreachable"},
		{"not ready before the first snapshot", early, "GET", "/readyz", 503, "starting"},
		{"status is the snapshot", sick, "GET", "/status", 200, `"name": "worker-1"`},
		{"no status before the first snapshot", early, "GET", "/status", 503, "starting"},
		{"nothing can be written", well, "POST", "/status", 405, ""},
		{"no doctor", well, "GET", "/doctor", 404, ""},
		{"the doctor's error", failing, "GET", "/doctor", 500, "no route"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			got := ask(NewHandler(tt.sources), tt.method, tt.path)
			if got.Code != tt.code || !strings.Contains(got.Body.String(), tt.body) {
				t.Errorf("%s %s = %d %q; want %d with %q", tt.method, tt.path, got.Code, got.Body, tt.code, tt.body)
			}
		})
	}
}
