package modules

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/standin/synth"
	"github.com/lustre-agent/lustre-agent/kmod"
	"github.com/lustre-agent/lustre-agent/kmod/oci"
)

func TestATagThatMovesToAnotherKernel(t *testing.T) {
	h := newHost(t)
	r := h.startRegistry()
	wanted := Wanted{Bundles: []string{r.URL + "/lustre:latest"}}
	h.push(wanted.Bundles[0], running, good)
	h.work(wanted, good)

	h.push(wanted.Bundles[0], next, bad)
	h.clock = h.clock.Add(tagLifetime)
	h.wantRefusal(h.supplyUntil(wanted, func(r Result) bool { return r.Pending != nil }), "NoModulesForKernel", "only for "+next)
	h.reboot()
	r.Close()
	h.wantRefusal(h.work(wanted, good), "only for "+next)
}

func TestANodeWithNoModulesSoonAsksAgain(t *testing.T) {
	h := newHost(t)
	r := h.startRegistry()
	wanted := Wanted{Bundles: []string{r.URL + "/lustre:latest"}}
	h.push(wanted.Bundles[0], next, good)
	h.supplyUntil(wanted, func(r Result) bool { return r.Reason == snapshot.NoModulesForKernel })
	h.push(wanted.Bundles[0], running, good)
	h.clock = h.clock.Add(time.Minute)
	h.supply(wanted)
	h.images.wait()
	h.want(h.supply(wanted), snapshot.Loaded, good)
}

func TestManyPinnedImages(t *testing.T) {
	h := newHost(t)
	r := h.startRegistry()
	var wanted Wanted
	for i := range 31 {
		wanted.Bundles = append(wanted.Bundles, h.push(r.URL+"/lustre:any", fmt.Sprintf("6.0.%d-1.test", i), good))
	}
	wanted.Bundles = append(wanted.Bundles, h.push(r.URL+"/lustre:any", running, good))
	if got := h.work(wanted, good); got.Pending != nil {
		t.Errorf("pending is %+v", got.Pending)
	}
	if pulls := r.blobs.Load(); pulls != 32 {
		t.Errorf("%d layers were pulled; want each of 32 once", pulls)
	}
	h.reboot()
	r.Close()
	if got := h.work(wanted, good); got.Pending != nil {
		t.Errorf("pending is %+v", got.Pending)
	}

	wanted.Bundles = wanted.Bundles[31:]
	h.supply(wanted)
	if trees, _ := os.ReadDir(h.store.dir); len(trees) != 1+maxSpareImages+1 {
		t.Errorf("the store has %d trees; want the image, the spare ones and the kept set", len(trees))
	}
}

func TestAStalledPullHoldsBackOtherSourcesForAMinute(t *testing.T) {
	h := newHost(t)
	r := h.startRegistry()
	r.stalled.Store(true)
	wanted := Wanted{Bundles: []string{r.URL + "/lustre:1", r.URL + "/lustre:2", h.bundle("/b", running, good)}}
	h.want(h.supply(wanted), snapshot.WaitingForModules, "pulling")
	h.clock = h.clock.Add(time.Minute)
	h.want(h.supply(wanted), snapshot.Loaded, "/b")
}

func TestARottenImageWithNoRegistry(t *testing.T) {
	h := newHost(t)
	h.refuseRottenModules()
	r := h.startRegistry()
	wanted := Wanted{Bundles: []string{h.push(r.URL+"/lustre:1", running, good)}}
	h.work(wanted, good)
	h.rot(h.state.Current.Find("obdclass").Path)
	h.reboot()
	r.Close()
	h.wantRefusal(h.work(wanted, good), "cannot pull")
}

func TestTheWorkingSetServesANewerKernelThatItProvablyFits(t *testing.T) {
	h := newHost(t)
	r := h.startRegistry()
	wanted := Wanted{Bundles: []string{r.URL + "/lustre:" + oci.KernelPlaceholder}}
	h.push(wanted.Bundles[0], running, good)
	h.work(wanted, good)

	tree := synth.InstallKernel(t, h.root, next)
	judged := func(r Result) bool { return len(r.NextKernels) == 1 }
	if got := h.supplyUntil(wanted, judged).NextKernels[0]; got.Usable {
		t.Errorf("with no proof: %+v", got)
	}
	sunrpc := synth.InTree(next, "sunrpc")
	sunrpc.Needs = synth.KernelSymbols(running)
	synth.Write(t, tree+"/kernel/net", sunrpc)
	synth.WriteFile(t, tree+"/Module.symvers", synth.Symvers(synth.KernelSymbols(running)))
	h.supplyUntil(wanted, func(r Result) bool { return judged(r) && r.NextKernels[0].Usable })
	h.write("proc/sys/kernel/osrelease", next)
	h.reboot()
	h.work(wanted, good)
}

func TestANewNodeBorrowsAnOlderKernelsImageThatProvablyFits(t *testing.T) {
	h := newHost(t)
	r := h.startRegistry()
	wanted := Wanted{Bundles: []string{r.URL + "/lustre:2.15-" + oci.KernelPlaceholder}}
	h.push(wanted.Bundles[0], running, good)
	tree := synth.InstallKernel(t, h.root, next)
	h.write("proc/sys/kernel/osrelease", next)
	h.supplyUntil(wanted, func(r Result) bool { return !r.Ready && r.Reason != snapshot.WaitingForModules })

	sunrpc := synth.InTree(next, "sunrpc")
	sunrpc.Needs = synth.KernelSymbols(running)
	synth.Write(t, tree+"/kernel/net", sunrpc)
	synth.WriteFile(t, tree+"/Module.symvers", synth.Symvers(synth.KernelSymbols(running)))
	if got := h.work(wanted, good); got.Pending != nil {
		t.Errorf("pending is %+v", got.Pending)
	}

	h.push(wanted.Bundles[0], next, bad)
	h.supplyUntil(wanted, func(r Result) bool { return r.Pending != nil })
}

func TestTheFirstReleasesImagesAreTakenOver(t *testing.T) {
	h := newHost(t)
	digest := "sha256:" + strings.Repeat("a", 64)
	// Nothing listens on this port.
	name := "127.0.0.1:1/lustre@" + digest
	old := filepath.Join(h.images.home(name), treeName(digest), kmod.BundleTrees, running)
	synth.Write(t, old, synth.Client(running, good)...)
	synth.WriteFile(t, h.images.home(name)+"/image.json", fmt.Sprintf(`{"format":1,"reference":%q,"digest":%q}`, name, digest))
	wanted := Wanted{Bundles: []string{name}}
	h.want(h.Plan(t.Context(), wanted, Client), snapshot.Loaded, good)
	h.work(wanted, good)
	if _, err := os.Stat(old + "/lnet.ko"); err != nil || h.store.treeOf(h.state.Current.Find("lnet").Path) == "" {
		t.Errorf("lnet came from %s, and at its old place: %v", h.state.Current.Find("lnet").Path, err)
	}
}

// wait returns when the pulls that are under way have ended.
func (c *imageCache) wait() {
	c.mu.Lock()
	var running []chan struct{}
	for _, p := range c.pulls {
		if p.done != nil {
			running = append(running, p.done)
		}
	}
	c.mu.Unlock()
	for _, done := range running {
		<-done
	}
}
