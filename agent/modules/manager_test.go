package modules

import (
	"context"
	"errors"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/standin/synth"
	"github.com/lustre-agent/lustre-agent/kmod"
	"github.com/lustre-agent/lustre-agent/kmod/oci"
)

// These tests decide on a directory that looks like a host. integration/modules loads into real kernels.

const running, next = "6.1.9-1.test", "6.1.10-1.test"

type host struct {
	*testing.T
	*Manager
	root, tree string
	clock      time.Time
	boots      int
	// starts, if set, is told of each module that is about to start. An error stands for a kernel that never came back.
	starts func(*kmod.Module) error
}

func newHost(t *testing.T) *host {
	h := &host{T: t, root: t.TempDir(), clock: time.Now()}
	h.tree = synth.InstallKernel(t, h.root, running)
	h.write("proc/sys/kernel/osrelease", running+"\n")
	h.restart()
	return h
}

func (h *host) restart() {
	h.Manager = New(Options{HostRoot: h.root, StateDir: filepath.Join(h.root, "state")})
	h.now = func() time.Time { return h.clock }
	h.insert = h.insertIntoSysfs
	h.Cleanup(h.images.stop)
}

func (h *host) write(file, text string) { synth.WriteFile(h.T, filepath.Join(h.root, file), text) }

func (h *host) bundle(dir, release, version string) string {
	synth.Write(h.T, filepath.Join(h.root, dir, kmod.BundleTrees, release), synth.Client(release, version)...)
	return dir
}

// inKernel makes sysfs show modules.
func (h *host) inKernel(modules ...synth.Module) {
	for _, m := range modules {
		for file, text := range map[string]string{"initstate": "live", "version": m.Version, "srcversion": m.SourceVersion, "parameters/credits": "256"} {
			h.write(filepath.Join("sys/module", m.Name, file), text+"\n")
		}
	}
}

var errNoLoading = errors.New("this test loads nothing")

// ensure lets enough time pass for a change to be seen. A load stops at the first step, and is WaitingForModules.
func (h *host) ensure(wanted Wanted) Result {
	h.clock = h.clock.Add(calmInterval)
	return h.Ensure(h.Context(), wanted, Client, func([]string) error { return errNoLoading })
}

func (h *host) await(wanted Wanted, done func(Result) bool) Result {
	h.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if r := h.ensure(wanted); done(r) {
			return r
		} else if time.Now().After(deadline) {
			h.Fatalf("still %+v", r)
		}
	}
}

func (h *host) want(r Result, reason snapshot.Reason, says ...string) {
	h.Helper()
	if r.Reason != reason || r.Ready != (reason == snapshot.Loaded) || slices.ContainsFunc(says, func(s string) bool { return !strings.Contains(r.Message, s) }) {
		h.Errorf("got %+v; want %s that says %q", r.Verdict, reason, says)
	}
}

func TestSourcesAreTriedInOrder(t *testing.T) {
	h := newHost(t)
	plan := func(wanted Wanted) Result {
		h.clock = h.clock.Add(eagerInterval)
		return h.Plan(t.Context(), wanted, Client)
	}
	wanted := Wanted{Bundles: []string{"/absent", h.bundle("/first", next, "2.17.0"), "/second"}, Drivers: []string{"ksocklnd"}}
	h.want(plan(wanted), snapshot.NoModulesForKernel, running, "/lib/modules", "/absent", "only for "+next)

	h.bundle("/second", running, "2.15.6")
	h.want(plan(wanted), snapshot.Loaded, "2.15.6", "/second")
	if r := h.Plan(t.Context(), wanted, Network); !slices.Equal(r.Loaded, []string{"libcfs", "sunrpc", "lnet", "ksocklnd"}) {
		t.Errorf("the network layer is %v", r.Loaded)
	}

	synth.Write(t, h.tree+"/extra", synth.Client(running, "2.12.9")...)
	h.want(plan(wanted), snapshot.Loaded, "2.12.9", "the host")

	synth.WriteFile(t, h.tree+"/extra/osc.ko", "")
	h.want(plan(wanted), snapshot.Loaded, "/second")
	r := plan(Wanted{})
	if h.want(r, snapshot.ModuleDamaged, "osc.ko"); strings.Contains(r.Message, h.root) {
		t.Errorf("%q does not name the file as the host does", r.Message)
	}
	if _, err := os.Stat(h.StateDir); err == nil {
		t.Error("planning wrote state")
	}
}

func TestNothingIsLoadedUnlessItIsOwned(t *testing.T) {
	h := newHost(t)
	h.want(h.ensure(Wanted{Bundles: []string{h.bundle("/b", running, "2.15.6")}}), snapshot.WaitingForModules, errNoLoading.Error())
}

func TestCheckOnly(t *testing.T) {
	h, client := newHost(t), synth.Client(running, "2.15.6")
	wanted := Wanted{CheckOnly: true, Drivers: []string{"ksocklnd", "ko2iblnd"}, Bundles: []string{h.bundle("/b", running, "2.17.0")}}
	h.inKernel(client[:11]...)
	h.want(h.ensure(wanted), snapshot.WaitingForModules, "load mgc, lustre into")
	h.inKernel(client...)
	r := h.ensure(wanted)
	if h.want(r, snapshot.Loaded, "2.15.6", "someone else"); r.Pending != nil || !slices.Equal(r.MissingDrivers, []string{"ko2iblnd"}) {
		t.Errorf("got %+v", r)
	}
	h.inKernel(synth.Client(running, "2.17.0")[11])
	h.want(h.ensure(wanted), snapshot.ModuleVersionsMixed, "2.17.0 (mgc)")
}

func TestPendingOnAdoptedModules(t *testing.T) {
	h := newHost(t)
	h.inKernel(synth.Client(running, "2.15.6")...)
	same, newer := []string{h.bundle("/same", running, "2.15.6")}, []string{h.bundle("/newer", running, "2.17.0")}
	credits := func(value string) map[string]map[string]string {
		return map[string]map[string]string{"ksocklnd": {"credits": value}}
	}
	drivers := []string{"ksocklnd"}
	synth.Write(t, h.root+"/driverless", slices.Delete(synth.Client(running, "2.17.0"), 2, 3)...)
	for _, tt := range []struct {
		name   string
		wanted Wanted
		want   *snapshot.PendingUpgrade
	}{
		{"no source", Wanted{}, nil},
		{"the same", Wanted{Bundles: same, Drivers: drivers, Parameters: credits("0x100")}, nil},
		{"a version", Wanted{Bundles: newer}, &snapshot.PendingUpgrade{Version: "2.17.0", Adopted: true}},
		{"a parameter", Wanted{Bundles: same, Drivers: drivers, Parameters: credits("1")}, &snapshot.PendingUpgrade{Parameters: []string{"ksocklnd.credits"}, Adopted: true}},
		{"a parameter, and no source", Wanted{Drivers: drivers, Parameters: credits("1")}, &snapshot.PendingUpgrade{Parameters: []string{"ksocklnd.credits"}, Adopted: true}},
		{"a version without the driver", Wanted{Bundles: []string{"/driverless"}, Drivers: drivers}, &snapshot.PendingUpgrade{Version: "2.17.0", Failed: true}},
		{"a bad parameter", Wanted{Bundles: newer, Drivers: drivers, Parameters: credits("x")}, &snapshot.PendingUpgrade{Failed: true}},
	} {
		r := h.ensure(tt.wanted)
		h.want(r, snapshot.Loaded, "2.15.6")
		if got := r.Pending; (got == nil) != (tt.want == nil) || got != nil && (got.Version != tt.want.Version || got.Failed != tt.want.Failed ||
			got.Adopted != tt.want.Adopted || !slices.Equal(got.Parameters, tt.want.Parameters)) {
			t.Errorf("%s: got %+v; want %+v", tt.name, got, tt.want)
		}
	}
}

func TestAHardenedHostHasNothingPending(t *testing.T) {
	h := newHost(t)
	h.inKernel(synth.Client(running, "2.15.6")...)
	synth.Write(t, h.tree+"/extra", synth.Client(running, "2.15.6")...)
	h.write("proc/sys/kernel/modules_disabled", "1")
	if r := h.ensure(Wanted{}); !r.Ready || r.Pending != nil {
		t.Errorf("got %+v, pending %+v", r, r.Pending)
	}
}

func TestParameter(t *testing.T) {
	h := newHost(t)
	h.write("etc/modprobe.d/lnet.conf", "options lnet credits=8 accept_port=6988\n")
	h.inKernel(synth.Client(running, "2.15.6")[1])
	for name, want := range map[string]string{"credits": "256", "accept_port": "6988", "other": "", "../version": ""} {
		if got, ok := h.Parameter("lnet", name); got != want || ok != (want != "") {
			t.Errorf("%s is %q, %t; want %q", name, got, ok, want)
		}
	}
}

func TestNextKernels(t *testing.T) {
	h := newHost(t)
	h.inKernel(synth.Client(running, "2.15.6")...)
	synth.Write(t, h.tree+"/extra", synth.Client(running, "2.15.6")...)
	wanted := Wanted{Bundles: []string{"/bundle"}}
	check := func(release string, usable bool) {
		t.Helper()
		if got := h.ensure(wanted).NextKernels; len(got) != 1 || got[0].Release != release || got[0].Usable != usable || got[0].Message == "" {
			t.Errorf("got %+v; want %s, usable: %t", got, release, usable)
		}
	}
	synth.InstallKernel(t, h.root, "6.1.8-1.test")
	h.write("lib/modules/6.2.0-left-behind/extra/README", "")
	if got := h.ensure(wanted).NextKernels; len(got) > 0 {
		t.Errorf("with no newer kernel: %+v", got)
	}
	synth.InstallKernel(t, h.root, next)
	check(next, false)
	h.bundle("/bundle", next, "2.15.6")
	check(next, true)

	// A stock image with the very same kernel would lose the layered modules.
	synth.InstallKernel(t, filepath.Join(h.root, "sysroot/ostree/deploy/rhcos/deploy/abc123.0"), running)
	if err := os.Symlink("sysroot/ostree", filepath.Join(h.root, "ostree")); err != nil {
		t.Fatal(err)
	}
	h.write(stagedDeployment, "target\x00name\x00abc123.0\x00")
	check(running, false)
}

func TestImages(t *testing.T) {
	h, gate, store := newHost(t), make(chan struct{}), registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	direct := httptest.NewServer(store)
	defer direct.Close()
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { <-gate; store.ServeHTTP(w, r) }))
	defer slow.Close()
	push := func(release, version string) {
		t.Helper()
		ref, err := oci.ParseReference(direct.URL+"/lustre:"+oci.KernelPlaceholder, release)
		if err == nil {
			_, err = oci.Client{}.Push(t.Context(), oci.Content{Dir: h.root + h.bundle("/"+version, release, version), Kernels: []string{release}, Arch: "amd64"}, ref)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	wanted := Wanted{Bundles: []string{slow.URL + "/lustre:" + oci.KernelPlaceholder}}
	wouldLoad := func(r Result) bool { return strings.Contains(r.Message, errNoLoading.Error()) }

	h.want(h.ensure(wanted), snapshot.WaitingForModules, "pulling", running)
	close(gate)
	h.want(h.await(wanted, func(r Result) bool { return r.Reason != snapshot.WaitingForModules }), snapshot.NoModulesForKernel, "no such image")
	push(running, "2.15.6")
	push(next, "2.15.6")
	synth.InstallKernel(t, h.root, next)
	h.await(wanted, func(r Result) bool { return wouldLoad(r) && len(r.NextKernels) == 1 && r.NextKernels[0].Usable })

	h.images.stop()
	files, _ := filepath.Glob(filepath.Join(h.dir, "store/*", kmod.BundleTrees, running, "lnet.ko"))
	synth.WriteFile(t, files[0], "damaged in the cache")
	h.restart()
	h.await(wanted, wouldLoad)

	h.images.stop()
	push(running, "2.17.0")
	h.inKernel(synth.Client(running, "2.15.6")...)
	h.restart()
	h.await(wanted, func(r Result) bool { return r.Pending != nil && r.Pending.Version == "2.17.0" })

	// The reboot into the next kernel needs no registry.
	h.images.stop()
	slow.Close()
	if err := os.RemoveAll(filepath.Join(h.root, "sys")); err != nil {
		t.Fatal(err)
	}
	h.write("proc/sys/kernel/osrelease", next)
	h.restart()
	if r := h.ensure(wanted); !wouldLoad(r) {
		t.Errorf("got %+v", r)
	}
}

// stop ends the pulls under way and waits for them.
func (c *imageCache) stop() {
	c.mu.Lock()
	for _, p := range c.pulls {
		if p.done != nil {
			p.cancel()
		}
	}
	c.mu.Unlock()
	c.wait()
}

func TestDefaultsYieldAndAreNoUpgrade(t *testing.T) {
	h := newHost(t)
	h.write("etc/modprobe.d/site.conf", "options ksocklnd credits=7\n")
	var given kmod.Settings
	h.insert = func(ctx context.Context, pool *isolate.Pool, key string, set kmod.Set) (loadResponse, error) {
		for _, step := range set {
			if step.Name == "ksocklnd" {
				given = step.Settings
			}
		}
		return h.insertIntoSysfs(ctx, pool, key, set)
	}
	wanted := Wanted{Bundles: []string{h.bundle("/b", running, good)}, Drivers: []string{"ksocklnd"}}
	wanted.Defaults = map[string]map[string]string{"ksocklnd": {"credits": "32", "label": "eth0"}}
	h.work(wanted, good)
	if want := (kmod.Settings{"credits": "7", "label": "eth0"}); !maps.Equal(given, want) {
		t.Errorf("the driver got %v; want %v", given, want)
	}
	wanted.Defaults = nil
	if got := h.supply(wanted); got.Pending != nil {
		t.Errorf("pending is %+v", got.Pending)
	}
}
