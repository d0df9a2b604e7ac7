package host

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lustre-agent/lustre-agent/internal/selinux"
)

// mountContext returns the label for a mount that containers are to use, or "" if the host has no SELinux policy.
//
// The mode makes no difference. With any policy loaded, a mount that is given no label takes one for each file,
// and the kubelet then asks the container runtime to relabel them all.
func (v View) mountContext() string {
	if !selinux.PolicyLoaded(v.Root) {
		return ""
	}
	return chooseContext(readText(v.Root+"/usr/lib/os-release"), v.policyKnows)
}

func chooseContext(osRelease string, policyKnows func(context string) bool) string {
	// A policy without the containers' type confines no container, so any type will do there.
	types := []string{"container_file_t", "nfs_t"}
	if strings.Contains(strings.ToLower(osRelease), "bottlerocket") {
		types = []string{"local_t"}
	}
	for _, name := range types {
		if context := "system_u:object_r:" + name + ":s0"; policyKnows(context) {
			return context
		}
	}
	return ""
}

// policyKnows asks the kernel. A policy that forbids the question is taken to know the context.
func (v View) policyKnows(context string) bool {
	return !errors.Is(selinux.CheckContext(v.Root, context), unix.EINVAL)
}
