package fleet

import (
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/fleet/cli"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/standin/synth"
	"github.com/lustre-agent/lustre-agent/kmod/oci"
)

func TestPreflightChecksImagesInARegistry(t *testing.T) {
	const fitting, mislabelled, absent = "6.1.0-41-amd64", "6.1.0-42-amd64", "6.1.0-43-amd64"
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	image := server.Listener.Addr().String() + "/lustre:" + oci.KernelPlaceholder
	for _, release := range []string{fitting, mislabelled} {
		dir := t.TempDir()
		synth.Write(t, filepath.Join(dir, "opt/lib/modules", release), synth.Client(fitting, "2.15.8")...)
		reference, err := oci.ParseReference(image, release)
		check(t, err)
		_, err = oci.Client{}.Push(t.Context(), oci.Content{Dir: dir, Kernels: []string{release}, Arch: "amd64"}, reference)
		check(t, err)
	}
	config := &v1.LustreClientConfig{Spec: v1.ClientConfigSpec{Modules: v1.Modules{Bundles: []string{image}}}}
	config.Name = "all"
	create(t, config)
	startFleet(t, "gpu", stateOf(snapshot.Mounted), stateOf(snapshot.Mounted))
	// The logins of whoever runs the test stay out of it.
	t.Setenv("HOME", t.TempDir())

	expectScreen(t, "preflight --kernel "+fitting, nil, `
ok    Fits on 2 nodes: gpu-0, gpu-1
      Lustre 2.15.8, from `+image+`

ready: kernel 6.1.0-41-amd64 is known to have modules on 2 of 2 nodes
`)
	for release, cause := range map[string]string{mislabelled: fitting, absent: "no Lustre modules for kernel " + absent} {
		var out strings.Builder
		err := runFleet(t.Context(), &out, "preflight", "--kernel", release)
		if !errors.Is(err, cli.ErrNotReady) || !strings.HasPrefix(out.String(), "FAIL  DoesNotFit on 2 nodes") || !strings.Contains(out.String(), cause) {
			t.Errorf("preflight for %s = %v; want DoesNotFit, naming %q:\n%s", release, err, cause, &out)
		}
	}
}
