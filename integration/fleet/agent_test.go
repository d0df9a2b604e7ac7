package fleet

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"path"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/config"
	"github.com/lustre-agent/lustre-agent/agent/fleet"
	"github.com/lustre-agent/lustre-agent/agent/kube"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// scriptedAgent is the real reporting code, fed with snapshots that the test chooses.
type scriptedAgent struct {
	link    *kube.Link
	state   atomic.Pointer[snapshot.Node]
	updates chan struct{}
	stop    func()
	// writes counts the patches that the server accepted, and failures all that it did not.
	writes, failures atomic.Int64

	mu     sync.Mutex
	sets   []config.Set
	crowds map[string]plan.Crowd
}

func startAgent(t testing.TB, node string, state *snapshot.Node) *scriptedAgent {
	t.Helper()
	a := &scriptedAgent{updates: make(chan struct{}, 1)}
	a.state.Store(state)
	restConfig := rest.CopyConfig(agentConfig)
	// With a dialer of its own it shares no connection.
	restConfig.Dial = new(net.Dialer).DialContext
	restConfig.Wrap(func(next http.RoundTripper) http.RoundTripper { return &counter{a, next} })
	var err error
	a.link, err = kube.New(restConfig, kube.Options{NodeName: node, Namespace: namespace, Log: slog.New(slog.DiscardHandler)})
	check(t, err)
	a.stop = background(t, func(ctx context.Context) { a.link.Run(ctx, a) })
	return a
}

// background runs work until the test ends or stop is called.
func background(t testing.TB, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func (a *scriptedAgent) Snapshot() *snapshot.Node   { return a.state.Load() }
func (a *scriptedAgent) Subscribe() <-chan struct{} { return a.updates }

func (a *scriptedAgent) SetConfig(set config.Set) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sets = append(a.sets, set)
}

func (a *scriptedAgent) SetCrowds(crowds map[string]plan.Crowd) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.crowds = crowds
}

func (a *scriptedAgent) received() []config.Set {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.sets
}

func (a *scriptedAgent) publish(state *snapshot.Node) {
	a.state.Store(state)
	select {
	case a.updates <- struct{}{}:
	default:
	}
}

type counter struct {
	agent *scriptedAgent
	next  http.RoundTripper
}

func (c *counter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := c.next.RoundTrip(request)
	switch {
	case err == nil && path.Base(request.URL.Path) == v1.FileSystemResource && request.URL.Query().Has("watch"):
		response.Body = countedBody{response.Body}
	case request.Method != http.MethodPatch:
	case err == nil && response.StatusCode == http.StatusOK:
		c.agent.writes.Add(1)
	default:
		c.agent.failures.Add(1)
	}
	return response, err
}

// watchedBytes is what all agents have read from their watches of file systems.
// The server's apiserver_watch_events_sizes gives far less than arrives.
var watchedBytes atomic.Int64

type countedBody struct{ io.ReadCloser }

func (b countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	watchedBytes.Add(int64(n))
	return n, err
}

func revisionOf(fs *v1.LustreFileSystem) string { return fleet.ProgressOf(fs, nil).Revision }

// stateOf is a node whose modules and LNet work, and whose file system "scratch" has the given reason.
func stateOf(reason snapshot.Reason) *snapshot.Node {
	fs := snapshot.FileSystem{Name: "scratch", Source: "10.0.0.1@tcp:/testfs", Required: true}
	fs.Verdict = snapshot.Verdict{Ready: true, Reason: reason, Message: "/mnt/lustre/scratch, 3 of 3 targets"}
	fs.Revision = revisionOf(newFileSystem("scratch"))
	fs.Updated, fs.Connected = reason == snapshot.Mounted, reason == snapshot.Mounted
	if reason != snapshot.Mounted {
		fs.Verdict = snapshot.Verdict{Reason: reason, Message: "no answer from 10.0.0.1@tcp", Next: "check that the servers are up"}
		fs.Targets = []snapshot.Target{{Name: "testfs-MDT0000", State: snapshot.TargetUp}, {Name: "testfs-OST0001", State: snapshot.TargetLost}}
	}
	return &snapshot.Node{
		BootID: firstBoot, AgentVersion: "v1.0.0", Settled: true, Ready: fs.Ready,
		Modules:     snapshot.Modules{Verdict: snapshot.Verdict{Ready: true, Reason: snapshot.Loaded, Message: "2.15.8, from the host"}, Version: "2.15.8"},
		LNet:        snapshot.LNet{Verdict: snapshot.Verdict{Ready: true, Reason: snapshot.Configured, Message: "10.0.1.17@tcp on eth0"}},
		Mounts:      fs.Verdict,
		FileSystems: []snapshot.FileSystem{fs},
	}
}
