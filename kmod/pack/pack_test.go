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

// packaged returns the files of a package of modules.
func packaged(modules []synth.Module) map[string][]byte {
	files := map[string][]byte{"./usr/share/doc/README": []byte("text")}
	for _, m := range modules {
		files["./lib/modules/"+strings.Fields(m.Vermagic)[0]+"/extra/"+m.Name+".ko"] = m.Bytes()
	}
	return files
}

func writePackage(t *testing.T, name string, content []byte) string {
	path := filepath.Join(t.TempDir(), name)
	synth.WriteFile(t, path, content)
	return path
}

func writeRPM(t *testing.T, modules []synth.Module) string {
	return writePackage(t, "kmod.rpm", synth.RPM(packaged(modules)))
}

func packOne(t *testing.T, inputs ...string) Tree {
	t.Helper()
	trees, err := Bundle(t.TempDir(), Options{Inputs: inputs, Root: t.TempDir()})
	if err != nil || len(trees) != 1 {
		t.Fatalf("got %+v, %v", trees, err)
	}
	return trees[0]
}

func TestDebianPackagesAreInputs(t *testing.T) {
	content := synth.Deb(packaged(synth.Client(older, "2.15.6")))
	for _, input := range []string{
		writePackage(t, "modules.deb", content),
		writePackage(t, "download", content),
		filepath.Dir(writePackage(t, "modules.deb", content)),
	} {
		if tree := packOne(t, input); tree.Version != "2.15.6" || len(tree.Modules) != 13 {
			t.Errorf("%s: got %+v", input, tree)
		}
	}
}

func TestTheInKernelRDMADriverIsPacked(t *testing.T) {
	const file = "./lib/modules/" + older + "/extra/in-kernel-ko2iblnd.ko"
	for _, name := range []string{"ko2iblnd", "in_kernel_ko2iblnd"} {
		files := packaged(synth.Client(older, "2.17.0"))
		files[file] = synth.Driver(older, "2.17.0", name).Bytes()
		rpm := writePackage(t, "kmod.rpm", synth.RPM(files))
		installed := t.TempDir()
		if _, err := Unpack(rpm, installed); err != nil {
			t.Fatal(err)
		}
		if err := os.Symlink("in-kernel-ko2iblnd.ko", filepath.Join(installed, filepath.Dir(file), "ko2iblnd.ko")); err != nil {
			t.Fatal(err)
		}
		for _, input := range []string{rpm, installed} {
			tree := packOne(t, input)
			if !slices.Contains(tree.Modules, "ko2iblnd") || len(tree.LeftOut) > 0 || strings.Contains(strings.Join(tree.Notes, " "), "will not load") {
				t.Errorf("%s in %s: got %+v", name, input, tree)
			}
		}

		// As when both packages are installed, a driver for a vendor's RDMA stack wins.
		tree := packOne(t, rpm, writeRPM(t, []synth.Module{synth.Driver(older, "2.17.0", "ko2iblnd")}))
		if !slices.Equal(tree.LeftOut, []string{"in_kernel_ko2iblnd"}) {
			t.Errorf("%s beside a vendor's: got %+v", name, tree)
		}
	}
}

func TestDebugDataIsPointedOut(t *testing.T) {
	modules := synth.Client(older, "2.15.6")
	modules[0].DebugSize = 2 << 20
	modules[1].DebugSize = 1 << 20
	if notes := packOne(t, writeRPM(t, modules)).Notes; !strings.Contains(strings.Join(notes, " "), "3 MiB of debug data") {
		t.Errorf("got %q", notes)
	}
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

	if len(trees[0].LeftOut) > 0 || !slices.Equal(trees[1].LeftOut, []string{"mdt"}) {
		t.Errorf("left out are %q and %q; want only the second kernel's mdt", trees[0].LeftOut, trees[1].LeftOut)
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
