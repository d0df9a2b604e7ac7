//go:build kernel

package compatibility

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/ownmounts"
)

const podsUse = "scratch readOnly=true team/job uid-1\n"

func TestPodsVolumesAreTakenOver(t *testing.T) {
	eachHandOver(t, func(t *testing.T, writer, reader version) {
		k := newKubelet(t)
		k.publish(writer)
		if got := k.uses(reader); got != podsUse {
			t.Errorf("the records tell of %q; want %q", got, podsUse)
		}

		// A restarted kubelet publishes a running pod's volume again.
		k.publish(reader)
		plugin, stop := k.serve(reader)
		_, err := plugin.NodeUnpublishVolume(lab.Context(t), &spec.NodeUnpublishVolumeRequest{VolumeId: "pv", TargetPath: k.target()})
		lab.Check(t, err)
		stop()
		if _, err := os.Stat(k.target()); !os.IsNotExist(err) {
			t.Errorf("the pod's bind is still there: %v", err)
		}
		if got := k.uses(reader); got != "" {
			t.Errorf("after the pod has gone, the records tell of %q", got)
		}
	})
}

func TestUnreadableVolumeRecordIsFound(t *testing.T) {
	now, k := today(t), newKubelet(t)
	k.publish(now)
	records, _ := filepath.Glob(filepath.Join(k.stateDir, "*.json"))
	for _, record := range records {
		replaceIn(t, record, `"podUid"`, `"renamed"`)
	}
	if got, want := k.uses(now), "scratch readOnly=true team/job \n"; got != want {
		t.Errorf("the records tell of %q; want %q", got, want)
	}
}

// kubelet asks one version's plugin after another for the volume of one pod.
type kubelet struct {
	t                    *testing.T
	dir, stateDir, mount string
}

func newKubelet(t *testing.T) *kubelet {
	k := &kubelet{t: t, dir: ownmounts.Tmpfs(t), stateDir: t.TempDir(), mount: ownmounts.Tmpfs(t)}
	lab.Check(t, unix.Mount("", k.mount, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
	lab.Check(t, os.Mkdir(filepath.Join(k.dir, "plugins_registry"), 0o750))
	lab.Check(t, os.MkdirAll(filepath.Dir(k.target()), 0o750))
	return k
}

func (k *kubelet) target() string { return filepath.Join(k.dir, "pods/uid-1/mount") }

func (k *kubelet) plugin(v version, action string) *exec.Cmd {
	return exec.Command(v.build(k.t, testProgram(k.t, "plugin")), action, k.dir, k.stateDir, k.mount)
}

// testProgram returns the path of a program's source in testdata.
func testProgram(t *testing.T, name string) string {
	source, err := filepath.Abs(filepath.Join("testdata", name, name+".go"))
	lab.Check(t, err)
	return source
}

func (k *kubelet) uses(v version) string {
	out, err := output(k.plugin(v, "list"))
	lab.Check(k.t, err)
	return out
}

func (k *kubelet) serve(v version) (client spec.NodeClient, stop func()) {
	stop = v.start(k.t, k.plugin(v, "serve"))
	conn, err := grpc.NewClient("unix://"+filepath.Join(k.dir, "plugins_registry/lustre-agent.io.sock"),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.WaitForReady(true)))
	lab.Check(k.t, err)
	k.t.Cleanup(func() { _ = conn.Close() })
	return spec.NewNodeClient(conn), stop
}

func (k *kubelet) publish(v version) {
	plugin, stop := k.serve(v)
	defer stop()
	_, err := plugin.NodePublishVolume(lab.Context(k.t), &spec.NodePublishVolumeRequest{
		VolumeId:   "pv",
		TargetPath: k.target(),
		VolumeContext: map[string]string{
			"version": "1", "fileSystem": "scratch", "namespace": "team", "grant": "Volume", "readOnly": "true",
			"csi.storage.k8s.io/ephemeral":     "false",
			"csi.storage.k8s.io/pod.namespace": "team",
			"csi.storage.k8s.io/pod.name":      "job",
			"csi.storage.k8s.io/pod.uid":       "uid-1",
		},
		VolumeCapability: &spec.VolumeCapability{
			AccessType: &spec.VolumeCapability_Mount{Mount: &spec.VolumeCapability_MountVolume{}},
		},
	})
	lab.Check(k.t, err)
}
