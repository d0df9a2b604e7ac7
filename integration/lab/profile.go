package lab

import (
	"fmt"
	"maps"
	"slices"

	"github.com/lustre-agent/lustre-agent/integration/lab/wire"
)

// Profile makes a guest behave as a platform's nodes do, in the ways that bear on the agent.
// The guest is still Debian, with a small SELinux policy of the lab's own. The zero value is plain Debian, without SELinux.
type Profile string

// The values of [Profile].
const (
	// AmazonLinux is like AL2023 on EKS: permissive, with a runtime that labels nothing.
	AmazonLinux Profile = "al2023"
	// NoContainerType is [AmazonLinux] with a policy that lacks container_file_t.
	NoContainerType Profile = "no-container-type"
	// RHCOS is like OpenShift's nodes: enforcing, with a runtime that relabels volumes, a read-only root
	// whose /mnt leads into /var, and an overlay link that comes before the bridge with the node's address.
	RHCOS Profile = "rhcos"
	// Bottlerocket is enforcing, with a runtime that relabels volumes, a read-only root, and systemd closed to pods.
	// Its kernel is locked down, and trusts the modules in /lib/modules and no others.
	Bottlerocket Profile = "bottlerocket"
)

// The links of an [RHCOS] guest. The overlay's address leads nowhere.
const (
	OverlayLink   = "ovn-k8s-mp0"
	OverlayBridge = "br-ex"
	overlayPrefix = "10.99.0.2/23"
)

// traits are how a profile differs from plain Debian.
type traits struct {
	osRelease string
	// policy names the files that are added to policy/base.cil.
	policy    []string
	enforcing bool
	// containerFileType is what the runtime labels a pod's files with. Without one it labels nothing.
	containerFileType string
	// modulesContext is the label of all that is in /lib/modules.
	modulesContext string
	readOnlyRoot   bool
	overlay        bool
	lockdown       bool
}

var profiles = map[Profile]traits{
	"": {},
	AmazonLinux: {
		osRelease: "ID=amzn\nVERSION_ID=2023\n",
		policy:    []string{"fedora", "container-file"},
	},
	NoContainerType: {
		osRelease: "ID=amzn\nVERSION_ID=2023\n",
		policy:    []string{"fedora"},
	},
	RHCOS: {
		osRelease:         "ID=rhel\nVERSION_ID=9.6\nVARIANT_ID=coreos\n",
		policy:            []string{"fedora", "container-file", "containers", "rhcos"},
		enforcing:         true,
		containerFileType: "container_file_t",
		modulesContext:    "system_u:object_r:modules_object_t:s0",
		readOnlyRoot:      true,
		overlay:           true,
	},
	Bottlerocket: {
		osRelease:         "ID=bottlerocket\n",
		policy:            []string{"containers", "bottlerocket"},
		enforcing:         true,
		containerFileType: "data_t",
		readOnlyRoot:      true,
		lockdown:          true,
	},
}

// Relabels says whether the profile's container runtime gives pods and their volumes SELinux labels.
func (p Profile) Relabels() bool { return profiles[p].containerFileType != "" }

func (p Profile) check() error {
	if _, known := profiles[p]; !known {
		return fmt.Errorf("there is no profile %q; choose one of %q", p, slices.Sorted(maps.Keys(profiles)))
	}
	return nil
}

// securityParameters is the profile's part of the kernel's command line.
func (t traits) securityParameters() string {
	const modules = "lsm=lockdown,yama,integrity"
	switch {
	case t.policy == nil:
		// Auditing costs the emulator time. With SELinux it is what puts denials in the kernel's log.
		return modules + " audit=0"
	case t.enforcing:
		return modules + ",selinux enforcing=1"
	}
	return modules + ",selinux enforcing=0"
}

// setup is what the guest's init does for the profile.
func (t traits) setup() (wire.Setup, error) {
	setup := wire.Setup{ModulesContext: t.modulesContext, ReadOnlyRoot: t.readOnlyRoot, Lockdown: t.lockdown}
	if t.policy == nil {
		return setup, nil
	}
	policy, err := compilePolicy(t.policy)
	if err != nil {
		return setup, err
	}
	setup.Policy = policy
	// With these, systemd and the container runtime take part in SELinux.
	setup.Files = map[string]string{
		"/usr/lib/os-release": t.osRelease,
		"/etc/selinux/config": "SELINUXTYPE=targeted\n",
		"/etc/selinux/targeted/policy/policy." + policyVersion: string(policy),
		"/etc/selinux/targeted/contexts/files/file_contexts":   "/.* <<none>>\n",
	}
	if t.containerFileType != "" {
		setup.Files["/etc/selinux/targeted/contexts/lxc_contexts"] = fmt.Sprintf(
			"process = \"system_u:system_r:container_t:s0\"\nfile = \"system_u:object_r:%s:s0\"\n", t.containerFileType)
	}
	return setup, nil
}
