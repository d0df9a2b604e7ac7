package modules

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/standin/synth"
	"github.com/lustre-agent/lustre-agent/kmod"
	"github.com/lustre-agent/lustre-agent/kmod/oci"
)

// What follows takes a host through boots.

func (h *host) check(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h *host) insertIntoSysfs(_ context.Context, _ *isolate.Pool, _ string, set kmod.Set) (response loadResponse, _ error) {
	for _, step := range set {
		m, err := kmod.Open(step.Path)
		if err == nil && h.starts != nil {
			err = h.starts(m)
		}
		if err != nil {
			return response, err
		}
		h.inKernel(synth.Module{Name: m.Name, Version: m.Version, SourceVersion: m.SourceVersion})
		response.Loaded = append(response.Loaded, m.Name)
	}
	return response, nil
}

// supply runs the stage once, and lets it load.
func (h *host) supply(wanted Wanted) Result {
	h.clock = h.clock.Add(eagerInterval)
	return h.Ensure(h.Context(), wanted, Client, func([]string) error { return nil })
}

// supplyUntil takes some milliseconds for each of the host's seconds, so that pulls get on.
func (h *host) supplyUntil(wanted Wanted, done func(Result) bool) Result {
	h.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if r := h.supply(wanted); done(r) {
			return r
		} else if time.Now().After(deadline) {
			h.Fatalf("still %+v, pending %+v", r, r.Pending)
		}
	}
}

func isReady(r Result) bool { return r.Ready }

// work loads the modules, and has a mount be healthy on them.
func (h *host) work(wanted Wanted, version string) Result {
	h.Helper()
	h.want(h.supplyUntil(wanted, isReady), snapshot.Loaded, version)
	h.Confirm(h.Context())
	return h.supply(wanted)
}

// crash starts a new boot, with no word to the agent.
func (h *host) crash() {
	h.images.stop()
	h.boots++
	h.check(os.RemoveAll(filepath.Join(h.root, "sys")))
	h.write("proc/sys/kernel/random/boot_id", fmt.Sprint(h.boots))
	h.restart()
}

func (h *host) reboot() {
	h.Close()
	h.crash()
}

func (h *host) wantRefusal(r Result, says ...string) {
	h.Helper()
	if r.Pending == nil || !r.Pending.Failed {
		h.Fatalf("pending is %+v; want a failure", r.Pending)
	}
	for _, text := range says {
		if !strings.Contains(r.Pending.Message, text) {
			h.Errorf("%q does not say %q", r.Pending.Message, text)
		}
	}
}

// rot changes a file, and keeps its size and its time.
func (h *host) rot(path string) {
	info, err := os.Stat(path)
	h.check(err)
	content, err := os.ReadFile(path)
	h.check(err)
	synth.WriteFile(h.T, path, bytes.Replace(content, []byte("label:charp"), []byte("rotten:char"), 1))
	h.check(os.Chtimes(path, info.ModTime(), info.ModTime()))
}

func (h *host) refuseRottenModules() {
	h.starts = func(m *kmod.Module) error {
		if strings.Contains(fmt.Sprint(m.Parameters), "rotten") {
			h.Errorf("%s was loaded", m.Path)
		}
		return nil
	}
}

// testRegistry is on loopback, and counts the blobs that it serves.
type testRegistry struct {
	*httptest.Server
	blobs   atomic.Int32
	stalled atomic.Bool
}

func (h *host) startRegistry() *testRegistry {
	r := &testRegistry{}
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if r.stalled.Load() {
			<-request.Context().Done()
			return
		}
		if request.Method == http.MethodGet && strings.Contains(request.URL.Path, "/blobs/") {
			r.blobs.Add(1)
		}
		store.ServeHTTP(w, request)
	}))
	h.Cleanup(func() {
		h.images.stop()
		r.Close()
	})
	return r
}

// push returns the image's reference by digest.
func (h *host) push(image, release, version string) string {
	ref, err := oci.ParseReference(image, release)
	h.check(err)
	dir := h.TempDir()
	synth.Write(h.T, filepath.Join(dir, kmod.BundleTrees, release), synth.Client(release, version)...)
	digest, err := oci.Client{}.Push(h.Context(), oci.Content{Dir: dir, Kernels: []string{release}, Arch: "amd64"}, ref)
	h.check(err)
	return image[:strings.LastIndex(image, ":")] + "@" + digest
}
