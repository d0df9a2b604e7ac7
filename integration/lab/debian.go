package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const debianSuite = "bookworm"

var debianPackages = []string{
	"systemd", "systemd-sysv", "dbus", "kmod", "iproute2", "procps", "e2fsprogs", "busybox", "strace",
	"nftables", "iptables", "containerd", "runc",
	// What Lustre's tools link to.
	"libyaml-0-2", "libnl-3-200", "libnl-genl-3-200", "libreadline8", "libkeyutils1", "libjson-c5",
}

// debianTree returns a plain Debian installation. It keeps apt's lists, so that kernels
// come from the same archive whatever distribution the host runs.
func debianTree() (string, error) {
	dir, err := cached("debian-"+digest(debianSuite, strings.Join(debianPackages, ",")), func(dir string) error {
		return runAll([]string{
			"mmdebstrap", "--variant=essential", "--architectures=amd64", "--include=" + strings.Join(debianPackages, ","),
			"--dpkgopt=force-unsafe-io", "--dpkgopt=path-exclude=/usr/share/doc/*",
			"--dpkgopt=path-exclude=/usr/share/man/*", "--dpkgopt=path-exclude=/usr/share/locale/*",
			"--skip=cleanup/apt/lists", debianSuite, filepath.Join(dir, "tree"),
		})
	})
	return filepath.Join(dir, "tree"), err
}

// apt runs one of apt's programs in dir, on the guests' package lists and not the host's.
func apt(dir, program string, args ...string) (string, error) {
	tree, err := debianTree()
	if err != nil {
		return "", err
	}
	unlock, err := lockFile(tree + ".apt.lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	config := tree + ".apt.conf"
	text := fmt.Sprintf("Dir %q;\nDir::State::status %q;\nDir::Etc::trustedparts \"/usr/share/keyrings\";\n"+
		"APT::Architecture \"amd64\";\nAPT::Sandbox::User \"root\";\nAcquire::Languages \"none\";\n",
		tree, filepath.Join(tree, "var/lib/dpkg/status"))
	if err := os.WriteFile(config, []byte(text), 0o644); err != nil {
		return "", err
	}
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "APT_CONFIG="+config, "LC_ALL=C")
	return output(cmd)
}

// unpackPackages downloads Debian packages, without their dependencies, and unpacks them in dir.
func unpackPackages(dir string, names ...string) error {
	download := append([]string{"download"}, names...)
	if _, err := apt(dir, "apt-get", download...); err != nil {
		// The archive moves on, and the cached lists may be old.
		if _, err := apt(dir, "apt-get", "update"); err != nil {
			return err
		}
		if _, err := apt(dir, "apt-get", download...); err != nil {
			return err
		}
	}
	debs, err := filepath.Glob(filepath.Join(dir, "*.deb"))
	if err != nil {
		return err
	}
	for _, deb := range debs {
		if err := runAll([]string{"dpkg-deb", "--extract", deb, dir}); err != nil {
			return err
		}
		if err := os.Remove(deb); err != nil {
			return err
		}
	}
	return nil
}
