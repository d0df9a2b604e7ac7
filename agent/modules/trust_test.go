package modules

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/standin/synth"
	"github.com/lustre-agent/lustre-agent/kmod"
	"github.com/lustre-agent/lustre-agent/kmod/pack"
)

func (h *host) sign(key synth.Key, path string) {
	signer, err := kmod.NewSigner(key.Private, key.Certificate, "sha256")
	h.check(err)
	_, err = pack.Sign([]string{filepath.Join(h.root, path)}, signer)
	h.check(err)
}

func TestOnlyTrustedModulesAreLoaded(t *testing.T) {
	site, stranger := synth.NewKey(t, "site"), synth.NewKey(t, "stranger")
	const tree = "b/opt/lib/modules/" + running
	for _, tt := range []struct {
		name  string
		spoil func(h *host)
		says  string
	}{
		{"one is not signed", func(h *host) { synth.Write(h.T, filepath.Join(h.root, tree), synth.Client(running, good)[8]) }, "osc is not signed"},
		{"one has another's key", func(h *host) { h.sign(stranger, tree+"/osc.ko") }, `"stranger"`},
		{"one has changed", func(h *host) { h.rot(filepath.Join(h.root, tree, "osc.ko")) }, "osc has changed"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			h := newHost(t)
			wanted := Wanted{Bundles: []string{h.bundle("/b", running, good)}, TrustedCertificates: []string{site.PEM}}
			h.sign(site, "b")
			tt.spoil(h)
			h.want(h.supply(wanted), snapshot.SignatureRejected, tt.says)
		})
	}

	t.Run("one changes between the check and the load", func(t *testing.T) {
		h := newHost(t)
		h.refuseRottenModules()
		wanted := Wanted{Bundles: []string{h.bundle("/b", running, good)}, TrustedCertificates: []string{site.PEM}}
		h.sign(site, "b")
		h.Ensure(t.Context(), wanted, Network, func([]string) error {
			h.rot(filepath.Join(h.root, tree, "lnet.ko"))
			h.rot(filepath.Join(h.root, tree, "osc.ko"))
			return nil
		})
		h.want(h.supply(wanted), snapshot.SignatureRejected, "osc has changed")
	})

	t.Run("the host's own need no signature", func(t *testing.T) {
		h := newHost(t)
		synth.Write(t, h.tree+"/extra", synth.Client(running, good)...)
		h.work(Wanted{TrustedCertificates: []string{site.PEM}}, good)
	})

	t.Run("the next kernel and the kept set go by the same keys", func(t *testing.T) {
		h := newHost(t)
		synth.InstallKernel(t, h.root, next)
		wanted := Wanted{Bundles: []string{h.bundle("/b", running, good)}, TrustedCertificates: []string{site.PEM}}
		h.sign(site, "b")
		h.bundle("/b", next, good)
		got := h.work(wanted, good)
		if len(got.NextKernels) != 1 || got.NextKernels[0].Usable || !slices.Equal(got.BundleKernels, []string{running}) {
			t.Errorf("the next kernels are %+v, and the bundle is for %v", got.NextKernels, got.BundleKernels)
		}
		h.reboot()
		wanted.TrustedCertificates = []string{stranger.PEM}
		h.want(h.supply(wanted), snapshot.SignatureRejected, `"site"`)
	})
}

func TestABundleThatOthersCanWriteIsWarnedOf(t *testing.T) {
	for _, tt := range []struct {
		path   string
		mode   os.FileMode
		warned bool
	}{
		{"/srv/b", 0o755, false},
		{"/srv/b", 0o757, true},
		{"/srv/b/opt/lib/modules/" + running + "/osc.ko", 0o646, true},
		{"/srv", 0o777, true},
		{"/srv", 0o777 | os.ModeSticky, false},
	} {
		h := newHost(t)
		wanted := Wanted{Bundles: []string{h.bundle("/srv/b", running, good)}}
		h.check(os.Chmod(h.root+tt.path, tt.mode))
		got := h.work(wanted, good).Degraded
		warned := len(got) == 1 && got[0].Reason == snapshot.BundleWritable && strings.Contains(got[0].Message, "write to "+tt.path+",")
		if warned != tt.warned || !warned && len(got) > 0 {
			t.Errorf("%s with mode %v: got %+v", tt.path, tt.mode, got)
		}
	}
}

func TestOnlyWholeSetsCountAsABundlesKernels(t *testing.T) {
	h := newHost(t)
	wanted := Wanted{Bundles: []string{h.bundle("/b", running, good)}}
	h.bundle("/b", next, good)
	h.check(os.Remove(filepath.Join(h.root, "b", kmod.BundleTrees, next, "ptlrpc.ko")))
	if got := h.work(wanted, good).BundleKernels; !slices.Equal(got, []string{running}) {
		t.Errorf("got %v", got)
	}
}
