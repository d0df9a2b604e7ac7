//go:build kernel

package modules

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/measure"
	"github.com/lustre-agent/lustre-agent/kmod"
)

// debianKernel is the root of an unpacked kernel package. KERNEL_ROOT names another, such as one with compressed modules.
func debianKernel(t testing.TB) (root, release string, tree *kmod.Tree) {
	t.Helper()
	if root = os.Getenv("KERNEL_ROOT"); root == "" {
		root = must(lab.KernelDir(must(lab.DefaultKernel())(t)))(t)
	}
	release = kmod.InstalledKernels(root)[0]
	return root, release, must(kmod.OpenTree(root, "/lib/modules/"+release))(t)
}

func TestInspectAgreesWithModinfo(t *testing.T) {
	root, release, _ := debianKernel(t)
	files := strings.Fields(sh(t, `find "$1/" -name '*.ko*' -type f`, filepath.Join(root, "lib/modules", release)))
	inspected := decode[[]kmod.Module](t, sh(t, `lustre-agent kmod inspect -o json "$@"`, files...))
	// With -0 a field is "key=value" or "key:   value", and each module starts with its filename.
	described := strings.Split("\x00"+sh(t, `modinfo -0 "$@"`, files...), "\x00filename:")[1:]
	if len(files) < 500 || len(inspected) != len(files) || len(described) != len(files) {
		t.Fatalf("%d files, %d inspected, %d from modinfo", len(files), len(inspected), len(described))
	}
	for i, m := range inspected {
		fields := map[string][]string{}
		for field := range strings.SplitSeq(described[i], "\x00") {
			if at := strings.IndexAny(field, "=:"); at > 0 {
				fields[field[:at]] = append(fields[field[:at]], strings.TrimSpace(field[at+1:]))
			}
		}
		first := func(key string) string { return append(fields[key], "")[0] }
		got := map[string]string{
			"name": m.Name, "version": m.Version, "srcversion": m.SourceVersion, "vermagic": m.Vermagic, "license": m.License,
			"description": m.Description, "signer": "", "sig_key": "", "sig_hashalgo": "",
		}
		if m.Signed {
			got["signer"], got["sig_key"], got["sig_hashalgo"] = m.Signature.Signer, m.Signature.Key, m.Signature.Hash
		}
		for key, value := range got {
			if value != first(key) {
				t.Errorf("%s: %s is %q, and modinfo says %q", files[i], key, value, first(key))
			}
		}
		if want := strings.ReplaceAll(first("depends"), "-", "_"); strings.Join(m.Depends, ",") != want {
			t.Errorf("%s: depends on %v, and modinfo says %q", files[i], m.Depends, want)
		}
		for _, parameter := range fields["parm"] {
			name, _, _ := strings.Cut(parameter, ":")
			if !slices.ContainsFunc(m.Parameters, func(p kmod.Parameter) bool { return p.Name == name }) {
				t.Errorf("%s: lacks modinfo's parameter %q", files[i], parameter)
			}
		}
	}
	t.Logf("%d modules of kernel %s", len(files), release)
}

func TestLoadOrderAgreesWithModprobe(t *testing.T) {
	root, release, tree := debianKernel(t)
	// Some versions of modprobe heed only the first softdep line of a module, so it is given them joined.
	orders := strings.Split(sh(t, `root=$1 release=$2 config=$3/00.conf; shift 3
		awk '$3 ~ /^(pre|post):$/ { name = $2; $1 = $2 = ""; all[name] = all[name] $0 } END { for (name in all) print "softdep", name, all[name] }' \
			"$root/lib/modules/$release/modules.softdep" >"$config"
		for name; do modprobe --config="$config" --dirname="$root" --set-version="$release" --show-depends "$name"; echo next; done`,
		append([]string{root, release, t.TempDir()}, tree.Names()...)...), "next")
	for i, name := range tree.Names() {
		var theirs []string
		for line := range strings.Lines(orders[i]) {
			if words := strings.Fields(line); len(words) > 1 && words[0] == "insmod" && !slices.Contains(theirs, kmod.NameOf(words[1])) {
				theirs = append(theirs, kmod.NameOf(words[1]))
			}
		}
		set := must(kmod.Resolve([]string{name}, nil, tree))(t)
		ours := set.Names()
		if !slices.Equal(slices.Sorted(slices.Values(ours)), slices.Sorted(slices.Values(theirs))) {
			t.Errorf("%s: we load %v, and modprobe %v", name, ours, theirs)
			continue
		}
		// Modules that do not depend on each other load in parallel, so only the other pairs have an order.
		for _, step := range set {
			for _, earlier := range slices.Concat(step.Depends, step.After) {
				if slices.Index(ours, earlier) > slices.Index(ours, step.Name) || slices.Index(theirs, earlier) > slices.Index(theirs, step.Name) {
					t.Errorf("%s: %s goes before %s, but we load %v, and modprobe %v", name, earlier, step.Name, ours, theirs)
				}
			}
		}
	}
}

// The kernel's own modules fit it by definition, so any complaint about their symbols would be a false alarm.
func TestSymbolsAgreeWithSymvers(t *testing.T) {
	release := must(lab.DefaultKernel())(t)
	root, symvers := must(lab.KernelDir(release))(t), filepath.Join(must(lab.KernelHeaders(release))(t), "Module.symvers")
	want := map[string]string{}
	for line := range strings.Lines(string(must(os.ReadFile(symvers))(t))) {
		want[strings.Fields(line)[1]] = strings.Fields(line)[0]
	}
	compared := 0
	for _, m := range must(must(kmod.OpenTree(root, "/lib/modules/"+release))(t).Index())(t) {
		symbols := maps.Clone(m.Needs)
		maps.Copy(symbols, m.Exports)
		for name, crc := range symbols {
			if compared++; fmt.Sprintf("0x%08x", crc) != want[name] {
				t.Fatalf("%s has %s as 0x%08x, and Module.symvers as %q", m.Name, name, crc, want[name])
			}
		}
	}
	if compared < 10_000 {
		t.Errorf("only %d symbols were found", compared)
	}
}

// BenchmarkIndex reads every module of a kernel, in turn with depmod, and reports the ratio of the times.
func BenchmarkIndex(b *testing.B) {
	root, release, _ := debianKernel(b)
	var ours, theirs measure.Series
	for b.Loop() {
		ours.Time(func() { must(must(kmod.OpenTree(root, "/lib/modules/"+release))(b).Index())(b) })
		theirs.Time(func() { lab.Check(b, exec.Command("depmod", "--dry-run", "--basedir", root, release).Run()) })
	}
	theirs.Report(b, "depmod-ms")
	ours.Over(theirs).Report(b, "kmod/depmod")
}
