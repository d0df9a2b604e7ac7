//go:build kernel

package csi

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/csi/volume"
	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/agent/node"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/ownmounts"
)

func TestMain(m *testing.M) {
	isolate.ServeIfChild()
	ownmounts.Enter()
	os.Exit(m.Run())
}

// rig is the plugin on its socket, with a tmpfs for the host mount.
type rig struct {
	*testing.T
	kubeletDir, stateDir, mount string
	node                        atomic.Pointer[snapshot.Node]
	resource                    atomic.Pointer[v1.LustreFileSystem]
	uses                        atomic.Pointer[[]node.Use]

	plugin *Plugin
	conn   *grpc.ClientConn
	stop   func()
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, kubeletDir: ownmounts.Tmpfs(t), stateDir: t.TempDir(), mount: ownmounts.Tmpfs(t)}
	r.must(os.Mkdir(filepath.Join(r.kubeletDir, registryDir), 0o750))
	r.give(v1.FileSystemSpec{Namespaces: map[string]v1.NamespaceAccess{"team": {}}})
	r.show(func(*snapshot.FileSystem) {})
	r.start()
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) give(spec v1.FileSystemSpec) {
	r.resource.Store(&v1.LustreFileSystem{ObjectMeta: metav1.ObjectMeta{Name: "scratch"}, Spec: spec})
}

// show publishes a snapshot in which the file system is ready, but for what change does.
func (r *rig) show(change func(*snapshot.FileSystem)) {
	fs := snapshot.FileSystem{Name: "scratch", Verdict: snapshot.Verdict{Ready: true}, Mounted: true, Path: r.mount, Options: []string{"rw", "flock"}}
	change(&fs)
	r.node.Store(&snapshot.Node{Settled: true, FileSystems: []snapshot.FileSystem{fs}})
}

func (r *rig) socket() string { return filepath.Join(r.kubeletDir, registryDir, socketName) }

func (r *rig) start() {
	pool := isolate.NewPool(isolate.Options{})
	r.plugin = New(Options{
		NodeName: "node", Version: "test", HostRoot: "/", KubeletDir: r.kubeletDir, StateDir: r.stateDir, MountType: "tmpfs",
		Pool: pool, Log: slog.New(slog.DiscardHandler),
		Snapshot: r.node.Load,
		Resource: func(name string) (v1.LustreFileSystem, bool) { return *r.resource.Load(), name == "scratch" },
		SetUses:  func(uses []node.Use) { r.uses.Store(&uses) },
	})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { r.plugin.Run(ctx) })
	conn, err := grpc.NewClient("unix://"+r.socket(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.WaitForReady(true)))
	r.must(err)
	r.conn = conn
	r.stop = func() {
		cancel()
		running.Wait()
		_ = conn.Close()
		pool.Close()
	}
	r.Cleanup(r.stop)
}

func (r *rig) target(pod string) string {
	dir := filepath.Join(r.kubeletDir, "pods", pod)
	r.must(os.MkdirAll(dir, 0o750))
	return filepath.Join(dir, "mount")
}

func (r *rig) send(request *spec.NodePublishVolumeRequest) error {
	_, err := spec.NewNodeClient(r.conn).NodePublishVolume(r.Context(), request)
	return err
}

func (r *rig) publish(v volume.Volume, pod string) error {
	return r.send(kubeletRequest(v, pod, r.target(pod)))
}

func (r *rig) unpublish(target string) error {
	_, err := spec.NewNodeClient(r.conn).NodeUnpublishVolume(r.Context(), &spec.NodeUnpublishVolumeRequest{VolumeId: "pv", TargetPath: target})
	return err
}
