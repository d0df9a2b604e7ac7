// Package profile holds named sets of client settings, and what is known about
// the services that they are for. It is pure.
package profile

import "strconv"

// Settings are the module parameters and tunables of a profile.
type Settings struct {
	// Parameters maps a module to its load-time parameters.
	Parameters map[string]map[string]string
	// Tunables maps lctl's names to values.
	Tunables map[string]string
	// Optional marks the tunables to skip silently where the client lacks them.
	Optional map[string]bool
}

const (
	manyCPUs    = 64
	largeMemory = 64 << 30
	locksPerCPU = 100
)

// FSx returns what the FSx for Lustre User Guide ("Performance tips") recommends
// for a client of this size. The maps are never nil, and the caller may change them.
func FSx(cpus int, memoryBytes uint64) Settings {
	s := Settings{
		Parameters: map[string]map[string]string{},
		Tunables: map[string]string{
			"llite.*.statahead_max":   "512",
			"llite.*.statahead_agl":   "1",
			"llite.*.statahead_xattr": "1",
		},
		Optional: map[string]bool{"llite.*.statahead_xattr": true},
	}
	if memoryBytes > largeMemory {
		s.Tunables["ldlm.namespaces.*.lru_max_age"] = "600000"
		s.Tunables["ldlm.namespaces.*.lru_size"] = strconv.Itoa(locksPerCPU * max(cpus, 1))
	}
	if cpus > manyCPUs {
		s.Parameters["ptlrpc"] = map[string]string{"ptlrpcd_per_cpt_max": "32"}
		s.Parameters["ksocklnd"] = map[string]string{"credits": "2560"}
		s.Tunables["osc.*OST*.max_rpcs_in_flight"] = "32"
		s.Tunables["mdc.*.max_rpcs_in_flight"] = "64"
		s.Tunables["mdc.*.max_mod_rpcs_in_flight"] = "50"
	}
	return s
}
