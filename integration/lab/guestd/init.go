package main

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/lustre-agent/lustre-agent/integration/lab/wire"
)

const newRoot = "/sysroot"

// switchRoot mounts the guest's disks and becomes systemd.
func switchRoot() error {
	if err := mount("devtmpfs", "/dev", "devtmpfs", ""); err != nil {
		return err
	}
	if err := loadDrivers(); err != nil {
		return err
	}
	setup, err := readSetup()
	if err != nil {
		return err
	}
	if err := secureKernel(setup); err != nil {
		return err
	}
	var modulesOptions string
	if setup.ModulesContext != "" {
		modulesOptions = "context=" + setup.ModulesContext
	}
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return err
	}
	for _, m := range []struct{ source, target, fsType, data string }{
		{"/dev/vda", "", "ext4", ""},
		{"/dev/vdb", "/usr/lib/modules/" + unix.ByteSliceToString(name.Release[:]), "ext4", modulesOptions},
		{"lab", wire.SharedDir, "virtiofs", ""},
		{"tmpfs", "/run", "tmpfs", "mode=755"},
	} {
		if err := mount(m.source, newRoot+m.target, m.fsType, m.data); err != nil {
			return err
		}
	}
	if err := shapeRoot(setup); err != nil {
		return err
	}
	// In memory, so that the daemon works while a test keeps the root disk full.
	self, err := os.ReadFile("/init")
	if err != nil {
		return err
	}
	if err := os.WriteFile(newRoot+"/run/lab-guestd", self, 0o755); err != nil {
		return err
	}
	if err := os.Chdir(newRoot); err != nil {
		return err
	}
	if err := unix.Mount(".", "/", "", unix.MS_MOVE, ""); err != nil {
		return fmt.Errorf("move the root: %w", err)
	}
	if err := unix.Chroot("."); err != nil {
		return err
	}
	return unix.Exec("/sbin/init", []string{"/sbin/init"}, os.Environ())
}

// loadDrivers loads the initramfs's modules, whose names sort in the order of their dependencies.
func loadDrivers() error {
	paths, err := filepath.Glob("/*.ko")
	if err != nil {
		return err
	}
	for _, path := range paths {
		image, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if err := unix.InitModule(image, ""); err != nil {
			return fmt.Errorf("load %s: %w", path, err)
		}
	}
	return nil
}

func mount(source, target, fsType, data string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(source, target, fsType, unix.MS_NOATIME, data); err != nil {
		return fmt.Errorf("mount %s on %s: %w", source, target, err)
	}
	return nil
}
