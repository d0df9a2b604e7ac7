package profile

import (
	"reflect"
	"strings"
	"testing"
)

func TestFSxFollowsTheNodesSize(t *testing.T) {
	for _, tt := range []struct {
		name          string
		cpus          int
		memoryGiB     uint64
		lruSize, rpcs string
		parameters    map[string]map[string]string
	}{
		{name: "small node", cpus: 4, memoryGiB: 16, parameters: map[string]map[string]string{}},
		{name: "exactly at both limits", cpus: 64, memoryGiB: 64, parameters: map[string]map[string]string{}},
		{name: "much memory", cpus: 32, memoryGiB: 256, lruSize: "3200", parameters: map[string]map[string]string{}},
		{name: "many cores", cpus: 96, memoryGiB: 1152, lruSize: "9600", rpcs: "32", parameters: map[string]map[string]string{
			"ptlrpc": {"ptlrpcd_per_cpt_max": "32"}, "ksocklnd": {"credits": "2560"},
		}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			got := FSx(tt.cpus, tt.memoryGiB<<30)
			if !reflect.DeepEqual(got.Parameters, tt.parameters) {
				t.Errorf("parameters = %v; want %v", got.Parameters, tt.parameters)
			}
			for name, want := range map[string]string{
				"ldlm.namespaces.*.lru_size":   tt.lruSize,
				"osc.*OST*.max_rpcs_in_flight": tt.rpcs,
				"llite.*.statahead_max":        "512",
			} {
				if got.Tunables[name] != want {
					t.Errorf("%s = %q; want %q", name, got.Tunables[name], want)
				}
			}
			for name := range got.Optional {
				if got.Tunables[name] == "" {
					t.Errorf("%s is optional but has no value", name)
				}
			}
		})
	}
}

func TestFSxCompatible(t *testing.T) {
	for _, tt := range []struct{ client, server, want string }{
		{"2.15.6", "2.10", "upgrade it"},
		{"lustre: 2.10.8", "2.15", "move the node"},
		{"2.15.4_amzn\n", "2.10", "upgrade it"},
		{"2.15.6", "2.12", ""},
		{"2.12.8", "2.10", ""},
		{"2.12.8", "2.15", ""},
		{"2.10.8", "2.12", ""},
		{"2.100.0", "2.15", ""},
		{"", "2.10", ""},
		{"2.15.6", "", ""},
	} {
		err := FSxCompatible(tt.client, tt.server)
		if (err == nil) != (tt.want == "") || (err != nil && !strings.Contains(err.Error(), tt.want)) {
			t.Errorf("FSxCompatible(%q, %q) = %v; want %q", tt.client, tt.server, err, tt.want)
		}
	}
}
