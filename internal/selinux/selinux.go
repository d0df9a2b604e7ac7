// Package selinux reads the state of a host's SELinux. Each function takes the path of the host's root.
package selinux

import (
	"os"
	"path/filepath"
	"strings"
)

const dir = "sys/fs/selinux"

// PolicyLoaded says whether the host has a policy, be it permissive or enforcing.
func PolicyLoaded(root string) bool {
	// Until a policy is loaded, the kernel's own context is the bare word "kernel".
	return strings.Contains(read(root, "initial_contexts/kernel"), ":")
}

// Enforcing says whether the policy's denials take effect.
func Enforcing(root string) bool { return read(root, "enforce") == "1" }

// CheckContext asks the kernel about a context. The error is EINVAL if the policy lacks it,
// and another if the question cannot be asked.
func CheckContext(root, context string) error {
	file, err := os.OpenFile(filepath.Join(root, dir, "context"), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(context)
	return err
}

func read(root, name string) string {
	text, _ := os.ReadFile(filepath.Join(root, dir, name)) // Without SELinux there is no such file.
	return string(text)
}
