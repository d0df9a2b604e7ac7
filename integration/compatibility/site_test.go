package compatibility

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http/httptest"
	"os/exec"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/lustre-agent/lustre-agent/integration/cluster"
	"github.com/lustre-agent/lustre-agent/integration/fsxserver"
	"github.com/lustre-agent/lustre-agent/integration/lab"
)

const clusterID = "compatibility"

// site is a real control plane, the FSx stand-in and one simulated node. It outlasts the versions that run on it.
type site struct {
	*cluster.Cluster
	t       *testing.T
	fsx     *fsxserver.Server
	fsxURL  string
	nodeDir string
	// metricsAddress is that of the controller that was started last.
	metricsAddress string
}

func newSite(t *testing.T) *site {
	s := &site{t: t, fsx: &fsxserver.Server{}, nodeDir: t.TempDir()}
	s.Cluster = cluster.Start(t, cluster.Options{NoCRDs: true, ControllerManager: true, ControllerManagerFlags: []string{
		"--pvclaimbinder-sync-period=1s",
		"--controllers=persistentvolume-binder,pv-protection,pvc-protection,serviceaccount",
	}})
	server := httptest.NewServer(s.fsx)
	t.Cleanup(server.Close)
	s.fsxURL = server.URL
	return s
}

func (s *site) kubectl(args ...string) string {
	s.t.Helper()
	out, err := s.Kubectl(args...)
	lab.Check(s.t, err)
	return out
}

func (s *site) installCRDs(v version) {
	s.kubectl("apply", "--server-side", "--filename", v.path("daemonset/crds"))
	s.kubectl("wait", "--for=condition=Established", "--timeout=2m", "--filename", v.path("daemonset/crds"))
}

func (s *site) startAgent(v version) (stop func()) {
	return v.start(s.t, exec.Command(v.agent(s.t), "run", "--kubeconfig", s.Kubeconfig, "--node-name=node",
		"--simulate-dir", s.nodeDir, "--listen=127.0.0.1:0"))
}

func (s *site) startController(v version) (stop func()) {
	program := v.build(s.t, "./agent/cmd/lustre-agent-controller")
	free, err := net.Listen("tcp", "127.0.0.1:0")
	lab.Check(s.t, err)
	s.metricsAddress = free.Addr().String()
	lab.Check(s.t, free.Close())

	cmd := exec.Command(program, "--kubeconfig", s.Kubeconfig, "--namespace=default", "--leader-elect=false",
		"--health-listen=", "--metrics-listen", s.metricsAddress,
		"--fsx", "--fsx-cluster-id", clusterID, "--fsx-poll-interval=200ms")
	cmd.Env = fsxserver.Environment(s.fsxURL)
	return v.start(s.t, cmd)
}

// await reads a path of the API server until the object there passes.
func await[T any](s *site, path, what string, passes func(*T) bool) (object *T) {
	s.t.Helper()
	cluster.Eventually(s.t, func() error {
		body, err := s.Get(path)
		if err != nil {
			return fmt.Errorf("want %s: %w", what, err)
		}
		object = new(T)
		lab.Check(s.t, json.Unmarshal(body, object))
		if !passes(object) {
			return fmt.Errorf("want %s: %s", what, body)
		}
		return nil
	})
	return object
}

func (s *site) awaitNode(what string, passes func(*corev1.Node) bool) *corev1.Node {
	s.t.Helper()
	return await(s, "/api/v1/nodes/node", what, passes)
}

// awaitVolume waits until a claim is bound, and returns its volume.
func (s *site) awaitVolume(claimName string) *corev1.PersistentVolume {
	s.t.Helper()
	claim := await(s, "/api/v1/namespaces/default/persistentvolumeclaims/"+claimName, "a bound claim",
		func(claim *corev1.PersistentVolumeClaim) bool { return claim.Status.Phase == corev1.ClaimBound })
	return await(s, "/api/v1/persistentvolumes/"+claim.Spec.VolumeName, "a bound volume",
		func(pv *corev1.PersistentVolume) bool { return pv.Status.Phase == corev1.VolumeBound })
}
