package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/moby/sys/mountinfo"
)

// A linkResolver follows this machine's symbolic links, dangling ones too.
// It never looks at or into a network mount, where a dead server would block it.
type linkResolver struct {
	remote map[string]bool
}

var remoteTypes = []string{"lustre", "nfs", "nfs4", "cifs", "smb3", "ceph", "autofs", "fuse"}

func newLinkResolver() linkResolver {
	r := linkResolver{remote: map[string]bool{}}
	// With no mount table there is nothing known to avoid.
	mounts, _ := mountinfo.GetMounts(nil)
	for _, mount := range mounts {
		if family, _, _ := strings.Cut(mount.FSType, "."); slices.Contains(remoteTypes, family) {
			r.remote[mount.Mountpoint] = true
		}
	}
	return r
}

func (r linkResolver) resolve(path string) (string, error) {
	resolved, err := securejoin.SecureJoinVFS("/", path, r)
	if err != nil {
		return "", errors.New("the links form a loop; mend them or choose another path")
	}
	return resolved, nil
}

// Lstat treats what it may not or cannot see as absent, and so as no link.
func (r linkResolver) Lstat(name string) (fs.FileInfo, error) {
	for dir := filepath.Clean(name); dir != "/"; dir = filepath.Dir(dir) {
		if r.remote[dir] {
			return nil, fs.ErrNotExist
		}
	}
	info, err := os.Lstat(name)
	if err != nil {
		return nil, fs.ErrNotExist
	}
	return info, nil
}

func (linkResolver) Readlink(name string) (string, error) { return os.Readlink(name) }
