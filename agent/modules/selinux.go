package modules

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"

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

// copiesDir holds labelled copies of the user's files for as long as they are being loaded.
func (m *Manager) copiesDir() string { return filepath.Join(m.dir, "loading") }

// makeLoadable returns a path from which SELinux lets the file be loaded. The agent's own files are labelled in place,
// since restorecon undoes an earlier label. Anyone else's keep their labels, and are copied.
func (m *Manager) makeLoadable(f file) (string, error) {
	switch {
	case hasModuleType(f.Path):
		return f.Path, nil
	case strings.HasPrefix(f.Path, m.images.dir+"/") || f.Path == m.keptPath(f):
		return f.Path, setModuleLabel(f.Path)
	}
	copied := filepath.Join(m.copiesDir(), filepath.Base(f.Path))
	if err := copyFile(f.Path, copied); err != nil {
		return "", err
	}
	return copied, setModuleLabel(copied)
}

// loadablePaths returns the path to load each file from. Remove copiesDir afterwards.
func (m *Manager) loadablePaths(files []file) []string {
	needsLabel := loadingNeedsLabel(m.HostRoot)
	paths := make([]string, len(files))
	for i, f := range files {
		paths[i] = f.Path
		if !needsLabel {
			continue
		}
		if path, err := m.makeLoadable(f); err == nil {
			paths[i] = path
		} else {
			// The kernel may still take the file as it is. If not, its refusal is reported with a fix.
			m.Log.Warn("cannot give a module the label that SELinux wants", "module", f.Name, "error", err)
		}
	}
	return paths
}
