package lustre

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func TestDeviceNamesRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := Mount{Instance: Instance{rapid.StringMatching(`[A-Za-z0-9_-]{1,8}`).Draw(t, "name"), rapid.StringMatching(`[0-9a-f]{16}`).Draw(t, "id")}}
		index := rapid.Uint16().Draw(t, "index")
		name := fmt.Sprintf("%s-OST%04x-osc-%s", m.Instance.FSName, index, m.Instance.ID)
		instance, target, ok := parseDevice(name)
		if !ok || instance != m.Instance || target.Kind != snapshot.OST || target.Index != uint32(index) || m.dir(target) != "osc/"+name+"/" {
			t.Fatalf("parseDevice(%q) = %v, %v, %t", name, instance, target, ok)
		}
	})
}

func TestStateHistoryGivesEvictions(t *testing.T) {
	state, evictions := parseState("current_state: FULL\nstate_history:\n - [ 100, DISCONN ]\n - [ 340, EVICTED ]\n - [ 340, RECOVER ]\n - [ 341, FULL ]")
	if state != Full || !slices.Equal(evictions, []int64{340}) {
		t.Errorf("got %s, %v; want FULL, [340]", state, evictions)
	}
}

func TestAnImportFileIsReadInBothSpellings(t *testing.T) {
	for _, quote := range []string{"", `"`} {
		text := strings.ReplaceAll("state: FULL\nfailover_nids: [ '10.0.0.1@tcp', '10.0.0.2@tcp' ]\n"+
			"current_connection: '10.0.0.2@tcp'\nidle: 4 sec", "'", quote)
		got := parseImport(text)
		if fmt.Sprint(got.state, got.servers, got.current, got.sinceReply) != "FULL[10.0.0.1@tcp 10.0.0.2@tcp] 10.0.0.2@tcp 5s" {
			t.Errorf("parseImport(%q) = %+v", text, got)
		}
	}
	if got := parseImport("current_connection: <none>\nidle: -86400 sec"); got.sinceReply != 0 || got.current.Host != "" {
		t.Errorf("with no connection and a clock that was set back: %+v; want neither known", got)
	}
}

func TestOnlyAnEmptyServerListMeansNoAddress(t *testing.T) {
	for text, want := range map[string]bool{
		"failover_nids: [  ]\n":                 true,
		"failover_nids: [ \"10.0.0.1@tcp\" ]\n": false,
		"failover_nids: [ \"7@unknown\" ]\n":    false,
		"":                                      false,
	} {
		if got := parseImport(text).noAddress; got != want {
			t.Errorf("%q: got %t, want %t", text, got, want)
		}
	}
}

func TestServerListsRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		address := rapid.StringMatching(`10\.[0-9]\.[0-9]\.[1-9]@(tcp|o2ib)[1-9]?`)
		servers := rapid.SliceOfNDistinct(address, 1, 8, rapid.ID).Draw(t, "servers")
		if got := parseServers("[ " + strings.Join(servers, ", ") + " ]"); fmt.Sprint(got) != fmt.Sprint(servers) {
			t.Fatalf("got %v", got)
		}
	})
}

func TestOnlyAFirstConnectionAtTheSecondTryIsAFailover(t *testing.T) {
	for states, want := range map[string]bool{
		"CONNECTING DISCONN CONNECTING FULL":                    true,
		"CONNECTING FULL":                                       false,
		"CONNECTING FULL DISCONN CONNECTING RECOVER FULL":       false,
		"CONNECTING DISCONN CONNECTING DISCONN CONNECTING FULL": false,
	} {
		history := "current_state: FULL\nstate_history:"
		for state := range strings.FieldsSeq(states) {
			history += "\n - [ 100, " + state + " ]"
		}
		if got := connectedAtSecondTry(history); got != want {
			t.Errorf("%s: %t; want %t", states, got, want)
		}
	}
}

func TestValuesAsTheKernelShowsThem(t *testing.T) {
	for _, tt := range [][3]string{
		{"lru_max_age", "600s", "600000"}, {"lru_max_age", "600000", "600000"}, {"max_pages_per_rpc", "256", "256"},
		{"max_read_ahead_mb", "1G", "1024"}, {"max_dirty_mb", "64MiB", "64"}, {"jobid_var", "SLURM_JOB_ID", "SLURM_JOB_ID"}, {"at_max", "10s", "10s"},
	} {
		if got := asRead(tt[0], tt[1]); got != tt[2] {
			t.Errorf("asRead(%s, %s) = %s; want %s", tt[0], tt[1], got, tt[2])
		}
	}
	for _, tt := range [][3]string{{"checksum_type", "crc32 adler [crc32c]", "crc32c"}, {"max_cached_mb", "users: 5\nmax_cached_mb: 480\nused_mb: 2", "480"}} {
		if got := settingIn(tt[0], tt[1]); got != tt[2] {
			t.Errorf("settingIn(%s, %q) = %s; want %s", tt[0], tt[1], got, tt[2])
		}
	}
}

func FuzzKernelFiles(f *testing.F) {
	for _, seed := range []string{"current_state: FULL\n - [ 1, EVICTED ]", "read_bytes 1 samples [bytes] 1 1 1", "failover_nids: [ 1.2.3.4@tcp ]", "a-OST0000-osc-f", "MGC1.2.3.4@tcp_0", "4M"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parseState(text)
		parseStats(text)
		parseImport(text)
		connectedAtSecondTry(text)
		asRead("max_pages_per_rpc", settingIn("checksum_type", text))
		if instance, target, ok := parseDevice(text); ok && (Mount{Instance: instance}).dir(target) == "" {
			t.Errorf("%q has no directory", text)
		}
		if server := parseConnection(text); server.Host != "" && server.IsName() {
			t.Errorf("%q gives the name %s", text, server)
		}
	})
}
