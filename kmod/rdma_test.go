package kmod

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/lustre-agent/lustre-agent/integration/standin/synth"
)

func TestTheInKernelRDMADriverIsFoundUnderEitherName(t *testing.T) {
	for _, tt := range []struct {
		name, moduleName string
		linked           bool
	}{
		{"2.17, installed", "ko2iblnd", true},
		{"2.17, only unpacked", "ko2iblnd", false},
		{"2.16, installed", "in_kernel_ko2iblnd", true},
		{"2.16, only unpacked", "in_kernel_ko2iblnd", false},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s := newSystem(t)
			s.put(release, nil)
			synth.WriteFile(t, s.bundled(release, "in-kernel-ko2iblnd.ko"), synth.Driver(release, "2.15.6", tt.moduleName).Bytes())
			if tt.linked {
				s.check(os.Symlink("in-kernel-ko2iblnd.ko", s.bundled(release, "ko2iblnd.ko")))
			}
			s.config.Set("ko2iblnd", "credits", "8")
			c, err := s.find("ko2iblnd")
			s.check(err)
			if driver := c.Network.Find("ko2iblnd"); driver == nil || driver.Settings["credits"] != "8" {
				t.Errorf("the network is %v, and the problems are %v", c.Network.Names(), c.DriverProblems)
			}
		})
	}
}

func TestWhichOfTwoRDMADriversCounts(t *testing.T) {
	for _, tt := range []struct{ usual, inKernel, want string }{
		{"extra/ko2iblnd.ko", "extra/in-kernel-ko2iblnd.ko", "ko2iblnd.ko"},
		{"kernel/ko2iblnd.ko", "updates/in-kernel-ko2iblnd.ko", "in-kernel-ko2iblnd.ko"},
	} {
		dir := t.TempDir()
		for _, file := range []string{tt.usual, tt.inKernel} {
			synth.WriteFile(t, filepath.Join(dir, file), synth.Driver(release, "2.17.0", "ko2iblnd").Bytes())
		}
		if m := must(must(OpenTree("", dir)).Open("ko2iblnd")); filepath.Base(m.Path) != tt.want {
			t.Errorf("of %s and %s: got %s", tt.usual, tt.inKernel, m.Path)
		}
	}
}

func TestALoadedInKernelRDMADriverGoesByTheUsualName(t *testing.T) {
	root := t.TempDir()
	for file, text := range map[string]string{
		"in_kernel_ko2iblnd/initstate":          "live",
		"in_kernel_ko2iblnd/version":            "2.8.0",
		"in_kernel_ko2iblnd/parameters/credits": "256",
		"lnet/holders/in_kernel_ko2iblnd":       "",
	} {
		synth.WriteFile(t, filepath.Join(root, "sys/module", file), text)
	}
	if got := ReadLoaded(root, "ko2iblnd"); !IsLoaded(root, "ko2iblnd") || got != (Loaded{Name: "ko2iblnd", Version: "2.8.0"}) {
		t.Errorf("loaded: %t, %+v", IsLoaded(root, "ko2iblnd"), got)
	}
	if credits, _ := ReadParameter(root, "ko2iblnd", "credits"); credits != "256" {
		t.Errorf("credits is %q", credits)
	}
	if got := Holders(root, "lnet"); !slices.Equal(got, []string{"ko2iblnd"}) {
		t.Errorf("lnet is held by %v", got)
	}
}

// A vendor's RDMA stack is loaded from a container, and blacklists the kernel's own modules of the same names.
func TestADriverLoadsOverAVendorsRDMAStack(t *testing.T) {
	s := newSystem(t)
	s.put(release, nil)
	synth.Write(t, s.tree+"/updates", synth.InTree(release, "ib_core"))
	driver := synth.Driver(release, "2.15.6", "ko2iblnd")
	driver.Depends = append(driver.Depends, "ib_core", "mlx_compat")
	driver.Needs["ib_core_call"] = 7
	synth.Write(t, s.bundled(release, ""), driver)
	s.config.parse("/etc/modprobe.d/ofed.conf", "blacklist ib_core")
	synth.WriteFile(t, s.root+"/proc/sys/kernel/osrelease", release)
	find := func() *Client {
		kernel := must(RunningKernel(s.root))
		kernel.Arch = "amd64"
		return must(kernel.FindClient(must(OpenBundle(s.root, "/bundle", "the bundle")), []string{"ko2iblnd"}, &s.config))
	}
	wantProblem(t, find().DriverProblems["ko2iblnd"], NoModulesForKernel, "mlx_compat")

	for _, name := range []string{"ib_core", "mlx_compat"} {
		synth.WriteFile(t, filepath.Join(s.root, "sys/module", name, "initstate"), "live")
		synth.WriteFile(t, filepath.Join(s.root, "sys/module", name, "taint"), "OE")
	}
	if c := find(); c.Network.Find("ko2iblnd") == nil || c.Network.Find("ib_core") != nil {
		t.Errorf("the network is %v, and the problems are %v", c.Network.Names(), c.DriverProblems)
	}
}
