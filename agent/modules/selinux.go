package modules

import (
	"bytes"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/lustre-agent/lustre-agent/internal/selinux"
)

// SELinux's targeted policy lets a privileged container load files of this type. It may load container_file_t too,
// but any container may write to those.
const (
	moduleType     = "modules_object_t"
	moduleLabel    = "system_u:object_r:" + moduleType + ":s0"
	labelAttribute = "security.selinux"
)

// policyHasModuleType is false without SELinux, and under Bottlerocket's policy, which lets a container load any file.
// To try the label on a file would not tell, as root may set one that the policy lacks.
func policyHasModuleType(hostRoot string) bool {
	return selinux.CheckContext(hostRoot, moduleLabel) == nil
}

// loadingNeedsLabel reports whether the kernel may refuse a module for its file's label.
func loadingNeedsLabel(hostRoot string) bool {
	return selinux.Enforcing(hostRoot) && policyHasModuleType(hostRoot)
}

// setModuleLabel is only for the agent's own files.
func setModuleLabel(path string) error {
	if err := unix.Lsetxattr(path, labelAttribute, []byte(moduleLabel), 0); err != nil {
		return fmt.Errorf("label %s: %w", path, err)
	}
	return nil
}

func hasModuleType(path string) bool {
	label := make([]byte, 256)
	size, err := unix.Getxattr(path, labelAttribute, label)
	return err == nil && bytes.Contains(label[:size], []byte(":"+moduleType+":"))
}

// labelAhead labels one of the agent's files as it is stored. That is for an older agent after a roll-back, which
// labels nothing as it loads.
func labelAhead(hostRoot, path string) {
	if policyHasModuleType(hostRoot) {
		_ = setModuleLabel(path) // Loading tries again, and reports a failure.
	}
}
