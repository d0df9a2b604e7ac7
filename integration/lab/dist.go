package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// LustreTree is one installed version of Lustre under LUSTRE_DIST.
type LustreTree struct {
	Version string
	Dir     string
	// Kernel is the release that the modules were built for.
	Kernel string
	// Server says whether it has the in-memory server.
	Server bool
	// ZFS says whether it has the server on ZFS, which a [Pair] needs.
	ZFS bool
}

// ModulesDir is the tree's lib/modules/RELEASE.
func (t LustreTree) ModulesDir() string { return filepath.Join(t.Dir, "lib/modules", t.Kernel) }

// LustreTrees lists the versions under LUSTRE_DIST, newest first. There is at least one.
func LustreTrees() ([]LustreTree, error) {
	dist := os.Getenv("LUSTRE_DIST")
	if dist == "" {
		return nil, errors.New("LUSTRE_DIST is not set: it names a directory that holds VERSION/lib/modules/KERNEL for each Lustre version")
	}
	found, err := fs.Glob(os.DirFS(dist), "*/lib/modules/*")
	if err != nil || len(found) == 0 {
		return nil, fmt.Errorf("LUSTRE_DIST=%s holds no VERSION/lib/modules/KERNEL", dist)
	}
	var trees []LustreTree
	for _, path := range slices.Backward(found) {
		version, _, _ := strings.Cut(path, "/")
		tree := LustreTree{Version: version, Dir: filepath.Join(dist, version), Kernel: filepath.Base(path)}
		err := fs.WalkDir(os.DirFS(tree.ModulesDir()), ".", func(path string, _ fs.DirEntry, err error) error {
			tree.Server = tree.Server || strings.HasPrefix(filepath.Base(path), "osd_wbcfs.ko")
			tree.ZFS = tree.ZFS || strings.HasPrefix(filepath.Base(path), "osd_zfs.ko")
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", tree.ModulesDir(), err)
		}
		trees = append(trees, tree)
	}
	return trees, nil
}

// FindLustre returns the newest tree whose version starts so.
func FindLustre(version string) (LustreTree, error) {
	return findLustre("version "+version, func(t LustreTree) bool { return strings.HasPrefix(t.Version, version) })
}

// FindZFS returns the newest tree that has the server on ZFS, or [ErrNoZFS].
func FindZFS() (LustreTree, error) {
	trees, err := LustreTrees()
	if err != nil {
		return LustreTree{}, err
	}
	i := slices.IndexFunc(trees, func(t LustreTree) bool { return t.ZFS })
	if i < 0 {
		return LustreTree{}, ErrNoZFS
	}
	return trees[i], nil
}

func findLustre(what string, match func(LustreTree) bool) (LustreTree, error) {
	trees, err := LustreTrees()
	if err != nil {
		return LustreTree{}, err
	}
	i := slices.IndexFunc(trees, match)
	if i < 0 {
		return LustreTree{}, fmt.Errorf("LUSTRE_DIST=%s has no %s", os.Getenv("LUSTRE_DIST"), what)
	}
	return trees[i], nil
}

// InstallLustreTools gives the guest lctl, lfs, lnetctl, mount.lustre and the other tools of its Lustre version.
// A guest with shared disks also gets the tools that make targets on ZFS.
func (g *Guest) InstallLustreTools(ctx context.Context) error {
	if g.Lustre == "" {
		return fmt.Errorf("%s has no Lustre version", g.Name)
	}
	tree, err := FindLustre(g.Lustre)
	if err != nil {
		return err
	}
	patterns := []string{"sbin/mount.lustre", "usr/sbin/lctl", "usr/sbin/lnetctl", "usr/sbin/ksocklnd-config",
		"usr/sbin/lustre_rmmod", "usr/bin/lfs", "usr/lib*/lib*.so*"}
	if len(g.SharedDisks) > 0 {
		patterns = append(patterns, "usr/sbin/mkfs.lustre", "usr/lib*/lustre/mount_osd_zfs.so",
			"usr/sbin/zpool", "usr/sbin/zfs", "usr/sbin/zgenhostid")
	}
	var programs []string
	for _, pattern := range patterns {
		found, err := fs.Glob(os.DirFS(tree.Dir), pattern)
		if err != nil {
			return err
		}
		programs = append(programs, found...)
	}
	archive := "lustre-tools-" + g.Name + ".tar"
	if err := runAll(append([]string{"tar", "-C", tree.Dir, "-cf", filepath.Join(g.lab.Dir(), archive)}, programs...)); err != nil {
		return err
	}
	_, err = g.Run(ctx, "tar -C / --keep-directory-symlink --transform=s,^usr/lib64,usr/lib, -xf "+Quote(filepath.Join(SharedDir, archive)))
	return err
}
