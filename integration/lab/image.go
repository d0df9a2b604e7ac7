package lab

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

//go:embed rootfs
var guestUnits embed.FS

// Without KVM each process that systemd starts costs a noticeable part of a second, so a guest starts next to none.
var (
	maskedUnits = []string{
		"dev-hugepages.mount", "dev-mqueue.mount", "getty.target", "kmod-static-nodes.service", "ldconfig.service",
		"modprobe@.service", "proc-sys-fs-binfmt_misc.automount", "sys-fs-fuse-connections.mount",
		"sys-kernel-config.mount", "sys-kernel-tracing.mount", "systemd-ask-password-console.path",
		"systemd-ask-password-wall.path", "systemd-binfmt.service", "systemd-firstboot.service",
		"systemd-journal-catalog-update.service", "systemd-journal-flush.service", "systemd-journald-audit.socket",
		"systemd-logind.service", "systemd-machine-id-commit.service", "systemd-pstore.service",
		"systemd-random-seed.service", "systemd-remount-fs.service", "systemd-repart.service", "systemd-sysctl.service",
		"systemd-sysusers.service", "systemd-tmpfiles-setup-dev.service", "systemd-tmpfiles-setup.service",
		"systemd-update-done.service", "systemd-update-utmp-runlevel.service", "systemd-update-utmp.service",
		"systemd-user-sessions.service", "timers.target",
	}
	removedPaths = []string{
		"etc/systemd/system/multi-user.target.wants", "etc/systemd/system/timers.target.wants",
		"usr/lib/systemd/system/multi-user.target.wants/dbus.service",
		"usr/lib/systemd/system-generators", "var/lib/apt/lists", "var/cache/apt", "var/log/journal",
		"etc/hostname", "etc/resolv.conf",
	}
	guestFiles = map[string]string{
		"etc/hosts":       "127.0.0.1 localhost\n",
		"etc/resolv.conf": "nameserver " + HostAddr(0).String() + "\n",
		"etc/machine-id":  "",
	}
)

// rootImage returns the disk that every guest starts from.
func rootImage() (string, error) {
	tree, err := debianTree()
	if err != nil {
		return "", err
	}
	units, err := fs.Sub(guestUnits, "rootfs")
	if err != nil {
		return "", err
	}
	entries, err := fs.ReadDir(units, ".")
	if err != nil {
		return "", err
	}
	key := []string{tree, fmt.Sprint(maskedUnits, removedPaths, guestFiles)}
	for _, entry := range entries {
		text, err := fs.ReadFile(units, entry.Name())
		if err != nil {
			return "", err
		}
		key = append(key, string(text))
	}
	return cachedImage("root-"+digest(key...), "4G", func(root string) error {
		if err := runAll([]string{"cp", "-a", tree, root}); err != nil {
			return err
		}
		var errs []error
		for _, path := range removedPaths {
			errs = append(errs, os.RemoveAll(filepath.Join(root, path)))
		}
		for path, text := range guestFiles {
			errs = append(errs, os.WriteFile(filepath.Join(root, path), []byte(text), 0o644))
		}
		system := filepath.Join(root, "etc/systemd/system")
		wants := filepath.Join(system, "multi-user.target.wants")
		errs = append(errs, os.CopyFS(system, units), os.Mkdir(wants, 0o755),
			os.Symlink("/lib/systemd/system/remote-fs.target", filepath.Join(wants, "remote-fs.target")))
		for _, entry := range entries {
			errs = append(errs, os.Symlink("../"+entry.Name(), filepath.Join(wants, entry.Name())))
		}
		for _, unit := range maskedUnits {
			errs = append(errs, os.Symlink("/dev/null", filepath.Join(system, unit)))
		}
		return errors.Join(errs...)
	})
}

// modulesImage returns a disk for /lib/modules/RELEASE: the kernel's own modules, and copies of the extra directories.
// With a key, all of them are signed by it.
func modulesImage(release string, extra []string, signing KeyPair) (string, error) {
	kernel, err := KernelDir(release)
	if err != nil {
		return "", err
	}
	key, err := fingerprint(extra)
	if err != nil {
		return "", err
	}
	return cachedImage("modules-"+release+"-"+digest(key+signing.Key), "1G", func(root string) error {
		base := filepath.Dir(root)
		tree := filepath.Join(base, "lib/modules", release)
		commands := [][]string{
			{"mkdir", "-p", filepath.Dir(tree)},
			{"cp", "-a", filepath.Join(kernel, "lib/modules", release), tree},
		}
		for _, dir := range extra {
			commands = append(commands, []string{"cp", "-a", "--remove-destination", dir + "/.", tree})
		}
		if err := runAll(commands...); err != nil {
			return err
		}
		if signing.Key != "" {
			if err := signing.signAll(tree); err != nil {
				return err
			}
		}
		return runAll([]string{"depmod", "-b", base, release}, []string{"mv", tree, root})
	})
}

// cachedImage returns an ext4 image of the directory that fill makes.
func cachedImage(name, size string, fill func(root string) error) (string, error) {
	dir, err := cached(name, func(dir string) error {
		root := filepath.Join(dir, "root")
		if err := fill(root); err != nil {
			return err
		}
		// The tables are written now, so that no guest spends its idle time on them.
		return runAll([]string{
			"mke2fs", "-q", "-t", "ext4", "-O", "^metadata_csum", "-E", "lazy_itable_init=0,lazy_journal_init=0",
			"-N", "65536", "-J", "size=16", "-d", root, filepath.Join(dir, "disk.img"), size,
		}, []string{"rm", "-rf", root})
	})
	return filepath.Join(dir, "disk.img"), err
}

// fingerprint changes when a file under one of the directories does.
func fingerprint(dirs []string) (string, error) {
	var text strings.Builder
	for _, dir := range dirs {
		err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			info, err := entry.Info()
			if err == nil {
				fmt.Fprintln(&text, dir, path, info.Size(), info.ModTime().UnixNano())
			}
			return err
		})
		if err != nil {
			return "", fmt.Errorf("read %s: %w", dir, err)
		}
	}
	return text.String(), nil
}

// Prepare fills the cache with what a default guest needs. The first time, that takes minutes and the network.
func Prepare() error {
	release, err := DefaultKernel()
	if err != nil {
		return err
	}
	if _, err := rootImage(); err != nil {
		return err
	}
	_, err = modulesImage(release, nil, KeyPair{})
	return err
}
