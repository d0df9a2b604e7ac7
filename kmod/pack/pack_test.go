package pack

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lustre-agent/lustre-agent/integration/standin/synth"
	"github.com/lustre-agent/lustre-agent/kmod"
)

const older, newer = "5.14.0-9.el9.x86_64", "5.14.0-10.el9.x86_64"

func writeRPM(t *testing.T, modules []synth.Module) string {
	files := map[string][]byte{"./usr/share/doc/README": []byte("text")}
	for _, m := range modules {
		files["./lib/modules/"+strings.Fields(m.Vermagic)[0]+"/extra/"+m.Name+".ko"] = m.Bytes()
	}
	path := filepath.Join(t.TempDir(), "kmod.rpm")
	synth.WriteFile(t, path, synth.RPM(files))
	return path
}

func TestBundleTakesOnlyTheClientOfEachKernel(t *testing.T) {
	root, out := t.TempDir(), filepath.Join(t.TempDir(), "new/bundle")
	tree := synth.InstallKernel(t, root, newer)
	synth.Write(t, tree+"/extra", append(synth.Client(newer, "2.17.0"), synth.Module{Name: "mdt", Vermagic: newer})...)
	trees, err := Bundle(out, Options{Inputs: []string{tree, writeRPM(t, synth.Client(older, "2.15.6"))}, Root: root})
	if err != nil || len(trees) != 2 || trees[0].Version != "2.15.6" || trees[1].Kernel != newer || len(trees[1].Modules) != 13 {
		t.Fatalf("got %+v, %v", trees, err)
	}
	if len(trees[0].Notes) != 1 || !strings.Contains(trees[0].Notes[0], "sunrpc") || len(trees[1].Notes) != 0 {
		t.Errorf("the notes are %q and %q; want one, on the kernel that is not installed", trees[0].Notes, trees[1].Notes)
	}

	if text, _ := os.ReadFile(filepath.Join(out, kmod.BundleTrees, newer, "modules.dep")); !strings.Contains(string(text), " /lib/modules/"+newer+"/kernel/net/sunrpc.ko") {
		t.Errorf("modules.dep does not name the kernel's sunrpc:\n%s", text)
	}
	listing, err := exec.Command("modprobe", "-C", os.DevNull, "-d", out+"/opt", "-S", older, "--show-depends", "ksocklnd").CombinedOutput()
	var order []string
	for line := range strings.Lines(string(listing)) {
		order = append(order, kmod.NameOf(line))
	}
	if err != nil || !slices.Equal(order, []string{"libcfs", "lnet", "ksocklnd"}) {
		t.Errorf("modprobe reads the bundle as %v: %v\n%s", order, err, listing)
	}
}

func TestAFailedBundleChangesNothing(t *testing.T) {
	out, good := t.TempDir(), writeRPM(t, synth.Client(older, "2.15.6"))
	if _, err := Bundle(out, Options{Inputs: []string{good}, Root: t.TempDir()}); err != nil {
		t.Fatal(err)
	}
	escaping := filepath.Join(t.TempDir(), "escaping.rpm")
	synth.WriteFile(t, escaping, synth.RPM(map[string][]byte{"./../../lnet.ko": nil}))
	next := writeRPM(t, synth.Client(older, "2.17.0"))
	for want, options := range map[string]Options{
		"no lustre module": {Inputs: []string{next, writeRPM(t, synth.Client(newer, "2.17.0")[:12])}},
		"two builds":       {Inputs: []string{good, next}},
		"nothing shows":    {Inputs: []string{next}, Kernels: []string{newer}},
		"not a kernel's":   {Inputs: []string{next}, Kernels: []string{"../x"}},
		"leads out":        {Inputs: []string{escaping}},
		"none of Lustre's": {Inputs: []string{t.TempDir()}},
	} {
		options.Root = t.TempDir()
		if _, err := Bundle(out, options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
		m, err := kmod.Open(filepath.Join(out, kmod.BundleTrees, older, "extra/lustre/lustre.ko"))
		if entries, _ := os.ReadDir(out); err != nil || m.Version != "2.15.6" || len(entries) != 1 {
			t.Fatalf("after %q the bundle holds %v and %+v: %v", want, entries, m, err)
		}
	}
}
