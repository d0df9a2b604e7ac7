package main

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/lustre-agent/lustre-agent/integration/lab/wire"
)

func readSetup() (setup wire.Setup, err error) {
	file, err := os.Open("/" + wire.SetupFile)
	if err != nil {
		return setup, err
	}
	defer file.Close()
	return setup, gob.NewDecoder(file).Decode(&setup)
}

// secureKernel comes after the initramfs's drivers, which a locked kernel would not trust.
func secureKernel(setup wire.Setup) error {
	if setup.Policy != nil {
		if err := tellKernel("selinuxfs", "load", setup.Policy); err != nil {
			return err
		}
	}
	if setup.Lockdown {
		return tellKernel("securityfs", "lockdown", []byte("integrity"))
	}
	return nil
}

// tellKernel writes to a file in one of the kernel's own file systems.
func tellKernel(fsType, name string, content []byte) error {
	dir := "/" + fsType
	if err := mount(fsType, dir, fsType, ""); err != nil {
		return err
	}
	return errors.Join(os.WriteFile(filepath.Join(dir, name), content, 0), unix.Unmount(dir, 0))
}

// shapeRoot changes the new root as the setup asks.
func shapeRoot(setup wire.Setup) error {
	for path, text := range setup.Files {
		if err := os.MkdirAll(filepath.Dir(newRoot+path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(newRoot+path, []byte(text), 0o644); err != nil {
			return err
		}
	}
	if setup.ReadOnlyRoot {
		return makeRootReadOnly()
	}
	return nil
}

func makeRootReadOnly() error {
	// An earlier boot has made the link already.
	if _, err := os.Stat(newRoot + "/var/mnt"); errors.Is(err, fs.ErrNotExist) {
		if err := errors.Join(os.Rename(newRoot+"/mnt", newRoot+"/var/mnt"), os.Symlink("var/mnt", newRoot+"/mnt")); err != nil {
			return err
		}
	}
	// On RHCOS the last four are links into /var, or in memory.
	for _, dir := range []string{"/etc", "/var", "/opt", "/root", "/tmp", "/usr/local"} {
		if err := unix.Mount(newRoot+dir, newRoot+dir, "", unix.MS_BIND, ""); err != nil {
			return fmt.Errorf("keep %s writable: %w", dir, err)
		}
	}
	if err := unix.Mount("", newRoot, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, ""); err != nil {
		return fmt.Errorf("make the root read-only: %w", err)
	}
	return nil
}
