//go:build lustre

package fsx

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/lustre-agent/lustre-agent/integration/fsxserver"
	"github.com/lustre-agent/lustre-agent/integration/kubenode"
	"github.com/lustre-agent/lustre-agent/integration/lab"
)

// victim is the real controller, sent SIGKILL between each change that it makes and the reply, and started again.
// It runs outside the cluster, where no back-off delays its return.
type victim struct {
	mu      sync.Mutex
	process *os.Process
	deaths  []string
	times   map[string]int
}

func startVictim(t *testing.T, s *site) *victim {
	v := &victim{times: map[string]int{}}
	binary, err := lab.Build("agent/cmd/lustre-agent-controller")
	lab.Check(t, err)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	lab.Check(t, os.WriteFile(kubeconfig, []byte(`{"apiVersion": "v1", "kind": "Config", "current-context": "lab",
		"contexts": [{"name": "lab", "context": {"cluster": "lab"}}],
		"clusters": [{"name": "lab", "cluster": {"server": "`+serve(t, s.Lab, v.proxy(t, s))+`"}}]}`), 0o600))

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	var output strings.Builder
	running.Go(func() {
		for ctx.Err() == nil {
			cmd := s.Lab.Command(binary, "--kubeconfig", kubeconfig, "--namespace", kubenode.Namespace, "--leader-elect=false",
				"--health-listen=", "--metrics-listen=", "--disable=admission", "--fsx", "--fsx-poll-interval=1s")
			cmd.Env = append(fsxserver.Environment(s.apiURL), "PATH="+os.Getenv("PATH"))
			cmd.Stderr = &output
			v.mu.Lock()
			err := cmd.Start()
			v.process = cmd.Process
			v.mu.Unlock()
			if err == nil {
				stop := context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })
				err = cmd.Wait()
				stop()
			}
			if cmd.ProcessState == nil || cmd.ProcessState.Exited() {
				t.Errorf("the controller ended by itself: %v", err)
				return
			}
		}
	})
	t.Cleanup(func() {
		cancel()
		running.Wait()
		if t.Failed() {
			t.Log(output.String()[max(0, output.Len()-8000):])
		}
	})
	return v
}

// proxy is the API server, as the controller's service account.
func (v *victim) proxy(t *testing.T, s *site) http.Handler {
	config, err := s.ServiceAccount(kubenode.Namespace, "lustre-agent-controller", "")
	lab.Check(t, err)
	transport, err := rest.TransportFor(config)
	lab.Check(t, err)
	target, err := url.Parse(s.URL)
	lab.Check(t, err)
	return &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
		ModifyResponse: func(response *http.Response) error {
			r := response.Request
			if r.Method == http.MethodGet || response.StatusCode >= 300 || strings.Contains(r.URL.Path, "/events") {
				return nil
			}
			if v.kill(r.Method + " " + r.URL.Path) {
				return errors.New("killed")
			}
			return nil
		},
	}
}

func (v *victim) afterFSxCall(operation string) {
	if !strings.HasPrefix(operation, "Describe") {
		v.kill(operation)
	}
}

// kill spares a change that keeps coming back, or one made at every start would let nothing else happen.
func (v *victim) kill(after string) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.times[after]++; v.times[after] > 4 {
		return false
	}
	v.deaths = append(v.deaths, after)
	return v.process.Kill() == nil
}

func (v *victim) checkDeaths(t *testing.T) {
	v.mu.Lock()
	defer v.mu.Unlock()
	t.Logf("killed %d times, after:\n%s", len(v.deaths), strings.Join(v.deaths, "\n"))
	for _, step := range []string{
		"POST /api/v1/namespaces/lustre-agent/configmaps", "CreateFileSystem", "CreateDataRepositoryAssociation",
		"POST /apis/lustre-agent.io/v1/lustrefilesystems", "POST /api/v1/persistentvolumes", "UpdateFileSystem",
		"DELETE /apis/lustre-agent.io/v1/lustrefilesystems", "DeleteFileSystem", "DELETE /api/v1/persistentvolumes",
	} {
		if !slices.ContainsFunc(v.deaths, func(death string) bool { return strings.HasPrefix(death, step) }) {
			t.Errorf("the controller was never killed after %s", step)
		}
	}
}
