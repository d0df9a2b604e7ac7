//go:build kernel

package modules

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/modules"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/standin"
	"github.com/lustre-agent/lustre-agent/integration/standin/synth"
	"github.com/lustre-agent/lustre-agent/kmod"
)

// twoKernels returns the newest and the oldest ABI that Debian offers with headers.
func twoKernels(t testing.TB) (newest, oldest string) {
	t.Helper()
	releases := must(lab.Kernels())(t)
	for _, release := range slices.Backward(releases[1:]) {
		if _, err := lab.KernelHeaders(release); err == nil {
			return releases[0], release
		}
	}
	t.Fatalf("of the kernels %v, no older one has headers", releases)
	return "", ""
}

// standIns returns the directory that holds the modules of one version.
func standIns(t testing.TB, release, version string) string {
	t.Helper()
	return filepath.Join(must(standin.Build(release, version))(t), "extra")
}

// node is a guest with the agent and the stage on it.
type node struct {
	*lab.Guest
	lab     *lab.Lab
	bundles int
	// runAs is a command that the stage is run through, if any.
	runAs string
}

func bootNode(t *testing.T, options lab.GuestOptions) *node {
	t.Helper()
	l := lab.New(t)
	n := &node{Guest: l.Guest(t, options), lab: l}
	lab.Check(t, n.Install(lab.Context(t), must(buildAgent())(t), "/usr/local/bin/lustre-agent"))
	lab.Check(t, n.Install(lab.Context(t), must(lab.Build("integration/modules/stage"))(t), "/usr/local/bin/stage"))
	return n
}

// bundle copies modules to a new directory, runs a script there on the host, and returns the guest's path for it.
func (n *node) bundle(t *testing.T, from, script string, args ...string) string {
	t.Helper()
	n.bundles++
	name := fmt.Sprint("bundle", n.bundles)
	dir := filepath.Join(n.lab.Dir(), name)
	lab.Check(t, os.CopyFS(dir, os.DirFS(from)))
	sh(t, "cd "+lab.Quote(dir)+"\n"+script, args...)
	return lab.SharedDir + "/" + name
}

func (n *node) stage(t *testing.T, action string, wanted modules.Wanted) modules.Result {
	t.Helper()
	if wanted.Drivers == nil {
		wanted.Drivers = []string{"ksocklnd"}
	}
	return decode[modules.Result](t, n.Sh(t, "%s stage %s %s", n.runAs, action, lab.Quote(string(must(json.Marshal(wanted))(t)))))
}

// loaded returns those of the stand-ins, and sunrpc, that are in the kernel.
func (n *node) loaded(t *testing.T) (names []string) {
	t.Helper()
	for line := range strings.Lines(string(must(n.ReadFile(lab.Context(t), "/proc/modules"))(t))) {
		if name := strings.Fields(line)[0]; kmod.IsLustre(name) || name == "sunrpc" {
			names = append(names, name)
		}
	}
	return names
}

// clear leaves the guest with no stand-in loaded and no memory of any. It keeps sunrpc, which is slow to load.
func (n *node) clear(t *testing.T) {
	t.Helper()
	names := slices.DeleteFunc(n.loaded(t), func(name string) bool { return name == "sunrpc" })
	n.Sh(t, "for m in %s; do rmmod $m; done; rm -rf /var/lib/lustre-agent /run/owned-modules", strings.Join(names, " "))
}

// insmod asks the kernel itself, through kmod's own tool, and returns its complaint or "".
func (n *node) insmod(t *testing.T, bundle string, parameters map[string]map[string]string) string {
	t.Helper()
	script := "cd " + bundle + "\nmodprobe sunrpc\n"
	for _, m := range synth.Client("", "") {
		script += fmt.Sprintf("insmod $(find . -name '%s.ko*' | grep . || echo absent)", m.Name)
		for name, value := range parameters[m.Name] {
			script += " " + lab.Quote(name+`="`+value+`"`)
		}
		script += "\n"
	}
	result := must(n.Exec(lab.Context(t), script, nil))(t)
	if result.ExitCode == 0 {
		return ""
	}
	return result.Stderr
}

type verification struct {
	Usable          bool
	Reason, Message string
	Unchecked       []string
}

func (n *node) verify(t *testing.T, bundle string, parameters map[string]map[string]string, flags string) verification {
	t.Helper()
	for module, settings := range parameters {
		for name, value := range settings {
			flags += " --parameter " + lab.Quote(module+"."+name+"="+value)
		}
	}
	result := must(n.Exec(lab.Context(t), "lustre-agent kmod verify -o json "+flags+" "+bundle, nil))(t)
	if result.ExitCode > 1 {
		t.Fatalf("kmod verify: %+v", result)
	}
	v := decode[[]verification](t, result.Stdout)[0]
	if v.Usable != (result.ExitCode == 0) {
		t.Errorf("kmod verify says %+v and exits %d", v, result.ExitCode)
	}
	return v
}

// trial is one set of modules, and what should become of it.
type trial struct {
	name       string
	bundle     string
	parameters map[string]map[string]string
	flags      string
	// reason is empty for a set that loads.
	reason string
	// says is in the agent's message, and kernel in insmod's.
	says   []string
	kernel string
}

// run checks that kmod verify, the agent and the kernel itself all agree.
func (n *node) run(t *testing.T, trials ...trial) {
	for _, tt := range trials {
		t.Run(tt.name, func(t *testing.T) {
			defer n.clear(t)
			if v := n.verify(t, tt.bundle, tt.parameters, tt.flags); v.Reason != tt.reason {
				t.Errorf("kmod verify predicts %+v; want the reason %q", v, tt.reason)
			}
			got := n.stage(t, "ensure", modules.Wanted{Bundles: []string{tt.bundle}, Parameters: tt.parameters})
			t.Logf("%s: %s; %s", got.Reason, got.Message, got.Next)
			if got.Ready != (tt.reason == "") || !got.Ready && (string(got.Reason) != tt.reason || got.Next == "") {
				t.Errorf("the agent says %+v; want the reason %q", got.Verdict, tt.reason)
			}
			wantText(t, got.Message, tt.says...)
			if loaded := n.loaded(t); got.Ready != slices.Contains(loaded, "lustre") || !got.Ready && slices.Contains(loaded, "obdclass") {
				t.Errorf("the kernel has %v after %+v", loaded, got.Verdict)
			}
			if got.Ready {
				return
			}
			n.clear(t)
			if complaint := n.insmod(t, tt.bundle, tt.parameters); complaint == "" || !strings.Contains(complaint, tt.kernel) {
				t.Errorf("insmod says %q; want it to fail with %q", complaint, tt.kernel)
			}
		})
	}
}
