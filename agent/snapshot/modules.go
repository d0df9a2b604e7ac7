package snapshot

// More reasons of the modules.
const (
	// ModuleLoadFailed is a refusal by the kernel that has none of the other causes.
	ModuleLoadFailed Reason = "ModuleLoadFailed"
	// ModulesCrashed means that a set was given up, because the node went down with it in one boot after another.
	ModulesCrashed Reason = "ModulesCrashed"
	// BundleWritable is an [Impairment]: others than root can change a bundle directory.
	BundleWritable Reason = "BundleWritable"
	// ParameterUnknown is an [Impairment]: a parameter is set that its module lacks.
	ParameterUnknown Reason = "ParameterUnknown"
)

// Modules is the state of the kernel modules.
type Modules struct {
	Verdict
	// Version is the loaded Lustre version.
	Version string `json:"version,omitempty"`
	// Origin says where the loaded modules came from: the host, a bundle, or someone else.
	Origin string `json:"origin,omitempty"`
	// Pending is a change that waits for a reboot or a drain.
	Pending *PendingUpgrade `json:"pending,omitempty"`
	// NextKernels are installed or staged kernels that the node may boot next.
	NextKernels []NextKernel `json:"nextKernels,omitempty"`
	// BundleKernels are the newest kernels that the node's bundle directories have Lustre's modules for.
	BundleKernels []string `json:"bundleKernels,omitempty"`
}

// PendingUpgrade is a difference between the loaded modules and the wanted ones.
type PendingUpgrade struct {
	Version string `json:"version,omitempty"`
	// Parameters are the load-time parameters that differ, as "module.name".
	Parameters []string `json:"parameters,omitempty"`
	Message    string   `json:"message"`
	// Failed means that the new set was tried and did not load. It is not tried again until it changes.
	Failed bool `json:"failed,omitempty"`
	// Adopted means that someone else loaded the modules, so the agent will not replace them.
	Adopted bool `json:"adopted,omitempty"`
}

// NextKernel says whether a kernel that may boot next has usable modules.
type NextKernel struct {
	Release string `json:"release"`
	Usable  bool   `json:"usable"`
	Message string `json:"message,omitempty"`
}
