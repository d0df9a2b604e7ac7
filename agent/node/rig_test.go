package node_test

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/config"
	"github.com/lustre-agent/lustre-agent/agent/internal/ledger"
	"github.com/lustre-agent/lustre-agent/agent/node"
	"github.com/lustre-agent/lustre-agent/agent/sim"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

const mgs, otherMGS, oss = "192.0.2.1", "192.0.2.2", "192.0.2.3"

// rig is an agent on a simulated node. Time is synctest's, so an hour's outage takes no time and no test depends on the machine's speed.
type rig struct {
	t     *testing.T
	sim   *sim.Node
	dirs  state.Dirs
	agent *node.Agent
	stop  func()
	log   slog.Handler
	// selinuxContext is a fact of the host for the agents that are started from now on.
	selinuxContext string
	// name is the node's. It seeds the agent's jitter.
	name string

	kubelet kubelet
	trace   trace
	// turns counts those of all the rig's agents. Each lists the stuck calls once.
	turns atomic.Uint64
}

// trace is what the agents of a rig have done. It is safe for concurrent use.
type trace struct {
	mu    sync.Mutex
	steps []string
	// ready is the node's label, as a reporter would have written it.
	ready bool
}

// followLabel adds each change of the ready label as a step, however short it is.
func (t *trace) followLabel(ctx context.Context, agent *node.Agent, news <-chan struct{}) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-news:
		}
		n := agent.Snapshot()
		t.mu.Lock()
		if n.Settled && n.Ready != t.ready {
			t.ready = n.Ready
			t.steps = append(t.steps, "label "+readiness(n.Ready))
		}
		t.mu.Unlock()
	}
}

func (t *trace) add(step node.Step) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.steps = append(t.steps, strings.TrimSpace(step.Stage+" "+step.Action+" "+step.Error))
}

func (t *trace) all() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.steps)
}

func (t *trace) labelChangesSince(step int) (changes int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, text := range t.steps[step:] {
		if strings.HasPrefix(text, "label ") {
			changes++
		}
	}
	return changes
}

func (t *trace) reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.steps = nil
}

func withRig(t *testing.T, test func(*rig)) {
	t.Helper()
	// The records are synced to disk on each change, which memory spares the random tests.
	dir, err := os.MkdirTemp("/dev/shm", "lustre-agent-test-")
	if err != nil {
		dir = t.TempDir()
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, sim: sim.InMemory(), stop: func() {}, dirs: state.Dirs{Lasting: filepath.Join(dir, "state"), Run: filepath.Join(dir, "run")}}
		r.sim.Latency = time.Millisecond
		r.log = slog.NewTextHandler(t.Output(), nil)
		defer func() { r.stop() }()
		test(r)
	})
}

func (r *rig) newAgent(observeOnly bool) *node.Agent {
	host := r.sim.Host()
	host.Facts.SELinuxContext = r.selinuxContext
	listStuck := host.Stuck
	var instant time.Time
	var turnsAtInstant int
	host.Stuck = func() []snapshot.StuckChild {
		r.turns.Add(1)
		if now := time.Now(); !now.Equal(instant) {
			instant, turnsAtInstant = now, 0
		}
		turnsAtInstant++
		if turnsAtInstant > 1000 {
			// Simulated time stands still while anything runs, so no deadline of the test would ever come.
			panic(r.t.Name() + ": the loop spins")
		}
		return listStuck()
	}
	return node.New(node.Options{
		Name: cmp.Or(r.name, "n"), Host: host, Dirs: r.dirs, ObserveOnly: observeOnly, Log: slog.New(r.log), OnStep: r.trace.add,
	})
}

// start runs a new agent in place of the last, which gets no chance to do anything more.
func (r *rig) start(observeOnly bool) {
	r.stop()
	agent := r.newAgent(observeOnly)
	agent.SetUses(r.kubelet.uses())
	if r.kubelet.runtime != nil {
		agent.ServeVolumes(r.kubelet.runtime.ask)
	}
	ctx, cancel := context.WithCancel(r.t.Context())
	done := make(chan error, 1)
	go func() { done <- agent.Run(ctx) }()
	go r.trace.followLabel(ctx, agent, agent.Subscribe())
	r.agent, r.stop = agent, func() {
		cancel()
		if err := <-done; err != nil {
			r.t.Errorf("the agent ended with %v", err)
		}
		r.stop = func() {}
	}
}

// killAfter has the agent die some steps from now, with its records as they then are. It returns a function that
// reports whether that has happened, and if so puts the records back: the dead agent's goroutines may have written more.
func (r *rig) killAfter(steps int) (hasDied func() bool) {
	var died atomic.Bool
	files := map[string][]byte{}
	paths := []string{r.dirs.Records()[0], r.dirs.Records()[1], ledger.ExtrasPath(r.dirs)}
	r.sim.KillAfter(steps, func() {
		for _, path := range paths {
			files[path], _ = os.ReadFile(path)
		}
		died.Store(true)
	})
	return func() bool {
		if !died.Load() {
			return false
		}
		r.stop()
		for path, content := range files {
			_ = os.Remove(path)
			if content != nil {
				r.check(os.WriteFile(path, content, 0o600))
			}
		}
		return true
	}
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// serve starts an agent and waits until the node is ready.
func (r *rig) serve(fileSystems ...v1.LustreFileSystem) {
	r.t.Helper()
	r.start(false)
	r.configure(fileSystems...)
	r.await(5*time.Second, "the node is ready", func(n *snapshot.Node) bool { return n.Ready && n.Settled })
}

func (r *rig) configure(fileSystems ...v1.LustreFileSystem) {
	r.agent.SetConfig(config.Set{FileSystems: fileSystems})
}

func (r *rig) change(change func(*sim.State)) {
	if err := r.sim.Change(change); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) outage(address string, outage sim.Outage) {
	r.change(func(s *sim.State) { s.Outages[address] = outage })
}

// mountID returns 0 if nothing is mounted at the path.
func (r *rig) mountID(path string) (id int) {
	r.change(func(s *sim.State) {
		if m := s.Mounts[path]; m != nil {
			id = m.ID
		}
	})
	return id
}

const glance = 50 * time.Millisecond

func (r *rig) await(limit time.Duration, what string, holds func(*snapshot.Node) bool) *snapshot.Node {
	r.t.Helper()
	for deadline := time.Now().Add(limit); ; time.Sleep(glance) {
		synctest.Wait()
		if n := r.agent.Snapshot(); n != nil && holds(n) {
			return n
		} else if time.Now().After(deadline) {
			r.t.Fatalf("not within %s: %s\n%+v", limit, what, n)
		}
	}
}

func (r *rig) awaitReason(limit time.Duration, name string, reason snapshot.Reason) *snapshot.FileSystem {
	r.t.Helper()
	return r.await(limit, name+" is "+string(reason), func(n *snapshot.Node) bool {
		return n.FileSystem(name) != nil && n.FileSystem(name).Reason == reason
	}).FileSystem(name)
}

func (r *rig) awaitImpairment(limit time.Duration, name string, reason snapshot.Reason) (message string) {
	r.t.Helper()
	r.await(limit, name+" is ready but "+string(reason), func(n *snapshot.Node) bool {
		fs := n.FileSystem(name)
		at := slices.IndexFunc(fs.Degraded, func(i snapshot.Impairment) bool { return i.Reason == reason })
		if at >= 0 {
			message = fs.Degraded[at].Message
		}
		return fs.Ready && at >= 0
	})
	return message
}

// keeps checks every snapshot that would be reported for a while.
func (r *rig) keeps(d time.Duration, what string, holds func(*snapshot.Node) bool) {
	r.t.Helper()
	for deadline := time.Now().Add(d); time.Now().Before(deadline); time.Sleep(glance) {
		synctest.Wait()
		if n := r.agent.Snapshot(); n != nil && n.Settled && !holds(n) {
			r.t.Fatalf("no longer so: %s\n%+v", what, n)
		}
	}
}

func ready(n *snapshot.Node) bool    { return n.Ready }
func notReady(n *snapshot.Node) bool { return !n.Ready }

func root(name string) string { return "/mnt/lustre/" + name }

func fileSystem(name, server string, edits ...func(*v1.FileSystemSpec)) v1.LustreFileSystem {
	fs := v1.LustreFileSystem{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1.FileSystemSpec{Source: server + "@tcp:/" + name, MountRoot: root(name)},
	}
	for _, edit := range edits {
		edit(&fs.Spec)
	}
	return fs
}
