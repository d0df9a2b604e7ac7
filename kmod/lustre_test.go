package kmod

import (
	"crypto/x509"
	"debug/elf"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lustre-agent/lustre-agent/integration/standin/synth"
)

// system is a root with a kernel, and a bundle at /bundle.
type system struct {
	*testing.T
	root, tree string
	policy     Policy
	trusted    []*x509.Certificate
	config     Config
}

func newSystem(t *testing.T) *system {
	root := t.TempDir()
	return &system{T: t, root: root, tree: synth.InstallKernel(t, root, release)}
}

func (s *system) bundled(kernel, file string) string {
	return filepath.Join(s.root, "bundle", BundleTrees, kernel, "extra", file)
}

// put writes a client for kernel into the bundle, after edit has seen each module.
func (s *system) put(kernel string, edit func(m *synth.Module)) {
	for _, m := range synth.Client(kernel, "2.15.6") {
		if edit != nil {
			edit(&m)
		}
		synth.Write(s, s.bundled(kernel, ""), m)
	}
}

func (s *system) find(drivers ...string) (*Client, error) {
	k := must(ReadKernel(s.root, release))
	k.Policy, k.Certificates = s.policy, s.trusted
	return k.FindClient(must(OpenBundle(s.root, "/bundle", "the bundle")), append(drivers, "ksocklnd"), &s.config)
}

func (s *system) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func sameInterface(m *synth.Module) {
	m.Needs["module_layout"] = synth.KernelSymbols(release)["module_layout"]
}

func TestFindClient(t *testing.T) {
	s := newSystem(t)
	s.put(release, nil)
	s.config.Set("ksocklnd", "credits", "2560")
	s.config.Set("ptlrpc", "no-such", "1")
	c, err := s.find("ko2iblnd")
	s.check(err)
	if got := strings.Join(c.Network.Names(), " ") + " | " + strings.Join(c.FileSystem.Names(), " "); got != "libcfs sunrpc lnet ksocklnd | obdclass ptlrpc fld fid lmv osc lov mdc mgc lustre" {
		t.Errorf("the order is %s", got)
	}
	if driver := c.Network.Find("ksocklnd"); !driver.Optional || driver.Settings.String() != `credits="2560"` || c.Network.Find("sunrpc").Optional {
		t.Errorf("the network is %+v", c.Network)
	}
	if c.Version != "2.15.6" || !slices.Equal(c.UnknownParameters, []string{"ptlrpc.no_such"}) || len(c.Unchecked) > 0 {
		t.Errorf("got %+v", c)
	}
	wantProblem(t, c.DriverProblems["ko2iblnd"], NoModulesForKernel, "ko2iblnd")
}

func TestFindClientReasons(t *testing.T) {
	signer := newTestSigner(t, "ecdsa", "sha256")
	signAll := func(s *system) {
		for _, file := range append(must(filepath.Glob(s.bundled(release, "*"))), s.tree+"/kernel/net/sunrpc.ko") {
			synth.WriteFile(s, file, must(signer.Sign(must(os.ReadFile(file)))))
		}
	}
	for _, tt := range []struct {
		name   string
		edit   func(m *synth.Module)
		setup  func(s *system)
		reason Reason
		says   string
	}{
		{name: "another architecture", edit: func(m *synth.Module) { m.Machine = elf.EM_AARCH64 }, reason: KernelMismatch, says: "arm64, not amd64"},
		{name: "other options", edit: func(m *synth.Module) { m.Vermagic += " preempt_rt" }, reason: KernelMismatch, says: "preempt_rt"},
		{name: "another release, the same symbols", edit: func(m *synth.Module) { m.Vermagic = otherRelease + " " + synth.Options }},
		{
			name: "another release, other symbols", reason: KernelMismatch, says: "module_layout",
			edit: func(m *synth.Module) { m.Vermagic, m.Needs["module_layout"] = otherRelease+" "+synth.Options, 1 },
		},
		{
			name: "another release, no symbol versions", reason: KernelMismatch, says: "without symbol versions",
			edit: func(m *synth.Module) { m.Vermagic, m.Needs = otherRelease+" "+synth.Options, nil },
		},
		{
			name: "two versions", reason: ModuleVersionsMixed, says: "2.17.0 (mgc)",
			setup: func(s *system) { synth.Write(s, s.bundled(release, ""), synth.Client(release, "2.17.0")[11]) },
		},
		{
			name: "LNet of another build", reason: ModuleVersionsMixed, says: "libcfs_call",
			setup: func(s *system) { synth.Write(s, s.bundled(release, ""), synth.Client(release, "2.17.0")[0]) },
		},
		{
			name: "the host does not fill a gap in Lustre", reason: NoModulesForKernel, says: "no mgc module",
			setup: func(s *system) {
				synth.Write(s, s.tree+"/extra", synth.Client(release, "2.15.6")...)
				s.check(os.Remove(s.bundled(release, "mgc.ko")))
			},
		},
		{name: "a dependency is missing", edit: func(m *synth.Module) { m.Depends = append(m.Depends, "ib_core") }, reason: NoModulesForKernel, says: "holds ib_core"},
		{name: "a dependency is built in", edit: func(m *synth.Module) { m.Depends = append(m.Depends, "ext4") }},
		{name: "a cycle", edit: func(m *synth.Module) { m.Depends = append(m.Depends, "lustre") }, reason: ModuleDamaged, says: "depends on itself"},
		{
			name: "a file has changed since it was packed", reason: ModuleDamaged, says: "digest",
			setup: func(s *system) {
				s.check(WriteManifest(filepath.Dir(s.bundled(release, ""))))
				synth.WriteFile(s, s.bundled(release, "osc.ko"), append(must(os.ReadFile(s.bundled(release, "osc.ko"))), 0))
			},
		},
		{name: "blacklisted", setup: func(s *system) { s.config.parse("/etc/no.conf", "blacklist lnet") }, reason: ModuleLoadingDisabled, says: "/etc/no.conf"},
		{name: "a blacklist spares a dependency", setup: func(s *system) { s.config.parse("/etc/no.conf", "blacklist sunrpc") }},
		{
			name: "an install line does not", reason: ModuleLoadingDisabled, says: "/etc/no.conf",
			setup: func(s *system) { s.config.parse("/etc/no.conf", "install sunrpc /bin/false\nblacklist sunrpc") },
		},
		{
			name: "nor does the kernel's own blacklist", reason: ModuleLoadingDisabled, says: "command line",
			setup: func(s *system) { s.config.parseCommandLine("module_blacklist=sunrpc") },
		},
		{name: "a driver's bad value", setup: func(s *system) { s.config.Set("ksocklnd", "credits", "2k") }, reason: ParameterRejected, says: "whole number"},
		{name: "a quote in a value", setup: func(s *system) { s.config.Set("lnet", "label", `a" credits="1`) }, reason: ParameterRejected, says: "quotes"},
		{name: "sig_enforce", setup: func(s *system) { s.policy.SignatureEnforced = true }, reason: SignatureRejected, says: "not signed"},
		{name: "lockdown", setup: func(s *system) { s.policy.Lockdown = true }, reason: ModuleLoadingDisabled, says: "lockdown"},
		{name: "signed under lockdown", setup: func(s *system) { s.policy.Lockdown, s.trusted = true, []*x509.Certificate{signer.cert}; signAll(s) }},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s := newSystem(t)
			if s.put(release, tt.edit); tt.setup != nil {
				tt.setup(s)
			}
			if _, err := s.find(); tt.reason == "" {
				s.check(err)
			} else {
				wantProblem(t, err, tt.reason, tt.says)
			}
		})
	}
}

func TestAnotherKernelsBuildServesOnlyOnProof(t *testing.T) {
	s := newSystem(t)
	s.put(otherRelease, sameInterface)
	_, err := s.find()
	wantProblem(t, err, NoModulesForKernel, release, "only for "+otherRelease)

	symbols := synth.KernelSymbols(release)
	synth.WriteFile(t, s.tree+"/symvers.gz", must(compress("gzip", []byte(synth.Symvers(symbols)))))
	if c, err := s.find(); err != nil || len(c.Unchecked) > 0 {
		t.Errorf("with the same symbols: %+v, %v", c, err)
	}

	delete(symbols, "printk")
	synth.WriteFile(t, s.tree+"/symvers.gz", synth.Symvers(symbols))
	_, err = s.find()
	wantProblem(t, err, NoModulesForKernel, "only for "+otherRelease)
}

func TestAnotherKernelsBuildMustReachItsSymbols(t *testing.T) {
	for _, tt := range []struct{ name, ownerAndKind, imports, says string }{
		{name: "still in the kernel", ownerAndKind: "vmlinux\tEXPORT_SYMBOL\t"},
		{name: "moved to a module", ownerAndKind: "lib/print-k\tEXPORT_SYMBOL\t", says: "moved to the module print_k"},
		{name: "moved to a namespace", ownerAndKind: "vmlinux\tEXPORT_SYMBOL_GPL\tPRINT", says: "namespace PRINT"},
		{name: "in a namespace that it imports", ownerAndKind: "vmlinux\tEXPORT_SYMBOL_GPL\tPRINT", imports: "PRINT"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s := newSystem(t)
			s.put(release, func(m *synth.Module) {
				m.Vermagic = otherRelease + " " + synth.Options
				m.Info = append(m.Info, "import_ns="+tt.imports)
			})
			symvers := synth.Symvers(synth.KernelSymbols(release))
			synth.WriteFile(t, s.tree+"/Module.symvers", strings.Replace(symvers, "printk\tvmlinux\tEXPORT_SYMBOL\t", "printk\t"+tt.ownerAndKind, 1))
			if _, err := s.find(); tt.says == "" {
				s.check(err)
			} else {
				wantProblem(t, err, KernelMismatch, tt.says)
			}
		})
	}
}

func TestAStrayWordInModprobeDIsNamedAndPassedOver(t *testing.T) {
	s := newSystem(t)
	s.put(release, nil)
	s.config.parse("/etc/modprobe.d/lnet.conf", "options lnet label=tcp(eth0), o2ib(ib0)")
	c, err := s.find()
	s.check(err)
	if got := c.Network.Find("lnet").Settings.String(); got != `label="tcp(eth0),"` {
		t.Errorf("lnet gets %s", got)
	}
	if want := []string{"lnet.o2ib(ib0) in /etc/modprobe.d/lnet.conf"}; !slices.Equal(c.UnknownParameters, want) {
		t.Errorf("got %q; want %q", c.UnknownParameters, want)
	}
}

func TestWhatIsUncheckedOfADriverIsListed(t *testing.T) {
	s := newSystem(t)
	s.put(release, func(m *synth.Module) {
		if m.Name == "ksocklnd" {
			m.Depends = append(m.Depends, "ipv6")
		}
	})
	c := must(NewKernel(release).FindClient(must(OpenBundle(s.root, "/bundle", "the bundle")), []string{"ksocklnd"}, nil))
	if !strings.Contains(strings.Join(c.Unchecked, "\n"), "has ipv6") {
		t.Errorf("got %q", c.Unchecked)
	}
}

func TestWeakUpdatesAreFollowedWithinTheRoot(t *testing.T) {
	s := newSystem(t)
	s.put(otherRelease, sameInterface)
	s.check(os.Mkdir(s.tree+"/weak-updates", 0o755))
	for _, file := range must(filepath.Glob(s.bundled(otherRelease, "*"))) {
		s.check(os.Symlink(strings.TrimPrefix(file, s.root), filepath.Join(s.tree, "weak-updates", filepath.Base(file))))
	}
	if c, err := must(ReadKernel(s.root, release)).FindClient(HostBundle(s.root), nil, nil); err != nil || c.Version != "2.15.6" {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestSoftDependenciesAreOptional(t *testing.T) {
	dir := t.TempDir()
	top := synth.InTree(release, "top")
	top.Info = []string{"softdep=pre: crc32c absent post: later"}
	synth.Write(t, dir, top, synth.InTree(release, "crc32c_intel"), synth.InTree(release, "later"))
	synth.WriteFile(t, dir+"/modules.alias", "alias crc32c crc32c_intel\n")
	set := must(Resolve([]string{"top"}, nil, must(OpenTree("", dir))))
	if !slices.Equal(set.Names(), []string{"crc32c_intel", "top", "later"}) || !set[0].Optional || set[1].Optional || !slices.Equal(set[2].After, []string{"top"}) {
		t.Errorf("got %+v", set)
	}
	if _, err := OpenBundle("", dir+"/absent", "it"); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing bundle gives %v", err)
	}
}
