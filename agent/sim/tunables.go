package sim

import (
	"cmp"
	"strings"

	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/internal/tunable"
)

// defaults are the tunables that the simulated client has: those of the FSx profile, and other common ones.
var defaults = map[string]string{
	"osc.*.max_rpcs_in_flight": "8",
	"osc.*.max_pages_per_rpc":  "1024",
	"osc.*.max_dirty_mb":       "512",
	"osc.*.checksums":          "1",
	"osc.*.idle_timeout":       "20",

	"mdc.*.max_rpcs_in_flight":     "8",
	"mdc.*.max_mod_rpcs_in_flight": "7",

	"llite.*.statahead_max":              "32",
	"llite.*.statahead_agl":              "1",
	"llite.*.statahead_xattr":            "0",
	"llite.*.max_cached_mb":              "16384",
	"llite.*.max_read_ahead_mb":          "64",
	"llite.*.max_read_ahead_per_file_mb": "64",
	"llite.*.max_read_ahead_whole_mb":    "4",

	"ldlm.*.lru_max_age": "3900000",
	"ldlm.*.lru_size":    "0",

	"at_min":    "0",
	"at_max":    "600",
	"jobid_var": "disable",
}

// defaultOf takes any pattern for the devices, such as osc.*OST* or ldlm.namespaces.*, as all of them.
func defaultOf(name string) string {
	if parts := strings.Split(name, "."); len(parts) > 2 {
		name = parts[0] + ".*." + parts[len(parts)-1]
	}
	return defaults[name]
}

// isNumber allows a unit after the digits, as in 16M.
func isNumber(value string) bool { return value != "" && value[0] >= '0' && value[0] <= '9' }

func tune(values map[string]string, tuning lustre.Tuning) (outcomes []lustre.Outcome) {
	for _, setting := range tuning.Settings {
		outcome := lustre.Outcome{Name: setting.Name, State: snapshot.TunableApplied}
		refusal := tunable.Check(setting.Name, setting.Value)
		switch value := cmp.Or(values[setting.Name], defaultOf(setting.Name)); {
		case refusal != nil:
			outcome.State, outcome.Message = snapshot.TunableRejected, refusal.Error()
		case value == "":
			outcome.State, outcome.Message = snapshot.TunableUnknown, "the simulated client has no such tunable, though a real one may"
		case value == setting.Value, setting.Restore && setting.Value == "":
		case !tuning.CheckOnly && isNumber(value) && !isNumber(setting.Value):
			outcome.State, outcome.Message = snapshot.TunableRejected, "the kernel refused "+setting.Value+"; it stays "+value
		case tuning.CheckOnly:
			outcome.State, outcome.Message, outcome.Found = snapshot.TunableDiffers, "it is "+value, value
		default:
			values[setting.Name], outcome.Changed, outcome.Replaced = setting.Value, true, value
		}
		outcomes = append(outcomes, outcome)
	}
	return outcomes
}
