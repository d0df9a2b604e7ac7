package modules

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// labelForLoading lets a privileged container load a file of ours on a host with the targeted SELinux policy,
// which checks the file's label. If this fails, the kernel's refusal is reported with its fix.
func labelForLoading(hostRoot, path string) {
	if _, err := os.Stat(filepath.Join(hostRoot, "sys/fs/selinux/enforce")); err != nil {
		return
	}
	if _, err := os.Stat(resolve(hostRoot, "/etc/selinux/targeted")); err == nil {
		_ = unix.Lsetxattr(path, "security.selinux", []byte("system_u:object_r:container_file_t:s0"), 0)
	}
}
