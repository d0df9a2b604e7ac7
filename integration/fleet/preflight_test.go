package fleet

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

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

	expectForecast(t, "--kernel "+fitting, nil, "ok    Fits on 2 nodes: gpu-0, gpu-1", "Lustre 2.15.8, from "+image+"; not checked:",
		"ready: kernel 6.1.0-41-amd64 is known to have modules on 2 of 2 nodes")
	for release, cause := range map[string]string{mislabelled: fitting, absent: "no Lustre modules for kernel " + absent} {
		expectForecast(t, "--kernel "+release, cli.ErrNotReady, "FAIL  DoesNotFit on 2 nodes", cause)
	}

	t.Run("the coming kernel's files prove or disprove an older build", func(t *testing.T) {
		// The one kernel has the symbols of the fitting one, and the other has its own.
		const compatible, incompatible = "6.1.0-41.1-amd64", "6.1.0-41.2-amd64"
		kernelFiles := func(release, abi string) map[string][]byte {
			sunrpc := synth.InTree(release, "sunrpc")
			sunrpc.Needs = synth.KernelSymbols(abi)
			return map[string][]byte{
				"lib/modules/" + release + "/modules.builtin":    nil,
				"lib/modules/" + release + "/kernel/sunrpc.ko":   sunrpc.Bytes(),
				"usr/src/kernels/" + release + "/Module.symvers": []byte(synth.Symvers(synth.KernelSymbols(abi))),
			}
		}
		toolkitName := server.Listener.Addr().String() + "/driver-toolkit:next"
		pushFiles(t, toolkitName, kernelFiles(compatible, fitting))
		expectForecast(t, "--kernel-from "+toolkitName, nil, "Fits on 2 nodes", "kernel "+compatible)

		rpm := filepath.Join(t.TempDir(), "kernel.rpm")
		synth.WriteFile(t, rpm, synth.RPM(kernelFiles(incompatible, incompatible)))
		expectForecast(t, "--kernel-from "+rpm, cli.ErrNotReady, "DoesNotFit on 2 nodes", "kernel "+incompatible)
		if err := runFleet(t.Context(), io.Discard, "preflight", "--kernel", absent, "--kernel-from", rpm); err == nil || !strings.Contains(err.Error(), "holds "+incompatible) {
			t.Errorf("with another kernel's package: %v", err)
		}
	})
	t.Run("a wanted driver is missing", func(t *testing.T) {
		patch(t, config, `{"spec": {"lnet": {"networks": [{"name": "o2ib"}]}}}`)
		expectForecast(t, "--kernel "+fitting, cli.ErrNotReady, "DoesNotFit on 2 nodes", "ko2iblnd")
	})
}

func pushFiles(t *testing.T, reference string, files map[string][]byte) {
	t.Helper()
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	for file, content := range files {
		check(t, archive.WriteHeader(&tar.Header{Name: file, Size: int64(len(content))}))
		_, err := archive.Write(content)
		check(t, err)
	}
	check(t, archive.Close())
	image, err := mutate.AppendLayers(empty.Image, static.NewLayer(layer.Bytes(), types.DockerUncompressedLayer))
	check(t, err)
	tag, err := name.NewTag(reference)
	check(t, err)
	check(t, remote.Write(tag, image))
}

func expectForecast(t *testing.T, flags string, wantErr error, words ...string) {
	t.Helper()
	var out strings.Builder
	err := runFleet(t.Context(), &out, strings.Fields("preflight "+flags)...)
	if !errors.Is(err, wantErr) || !holdsAll(out.String(), words) {
		t.Errorf("preflight %s = %v; want %v, with %q:\n%s", flags, err, wantErr, words, &out)
	}
}
