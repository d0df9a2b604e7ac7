package mountlog

import (
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/nid"
)

func TestALineNeedsATieToTheAttempt(t *testing.T) {
	source, err := nid.ParseSource("10.0.0.1@tcp1:/work")
	if err != nil {
		t.Fatal(err)
	}
	attempt := Attempt{
		Source: source, Options: []string{"encrypt", `context="u:r:t:s0"`}, Thread: 100, Earlier: []string{"work-ffff0001"},
		IsProgram: func(thread int) bool { return thread >= 100 },
	}
	for _, tt := range []struct {
		name, line string
		own        bool
	}{
		{"its thread", "LustreError: 100:0:(a.c:1:f()) cannot mds_connect: rc = -2", true},
		{"another mount's thread", "LustreError: 101:0:(a.c:1:f()) work-clilmv-ffff0003: cannot mds_connect: rc = -2", false},
		{"a kernel thread that names it", "LustreError: 7:0:(a.c:1:f()) work-MDT0000-mdc-ffff0002: failed", true},
		{"a kernel thread that names nothing", "LustreError: 7:0:(a.c:1:f()) failed", false},
		{"an earlier mount of the file system", "LustreError: 11-0: work-MDT0000-mdc-ffff0001: in recovery", false},
		{"its log", "LustreError: 15c-8: MGC10.0.0.1@tcp1: the log 'work-client' failed", true},
		{"another log on its MGS", "LustreError: 15c-8: MGC10.0.0.1@tcp1: the log 'scrach-client' failed", false},
		{"its name on another network", "LustreError: 15c-8: MGC10.0.0.1@tcp: the log 'work-client' failed", false},
		{"a name that ends in its own", "Lustre: Unmounted my-work-client", false},
		{"its MGS", "LustreError: 166-1: MGC10.0.0.1@tcp1: the connection was lost", true},
		{"its server", "LNetError: 11b-b: no connection to 12345-10.0.0.1@tcp1.", true},
		{"an address that ends in its own", "LNetError: 11b-b: no connection to 110.0.0.1@tcp1", false},
		{"its option", "LustreError: 152-6: Unknown option 'encrypt', won't mount.", true},
		{"another's option", "LustreError: 152-6: Unknown option 'hard', won't mount.", false},
		{"its context", "SELinux: security_context_str_to_sid (u:r:t:s0) failed", true},
		{"another's context", "SELinux: security_context_str_to_sid (u:r:other:s0) failed", false},
		{"another driver", "nfs: 10.0.0.1@tcp1", false},
	} {
		t.Run(tt.name, func(t *testing.T) {
			own := len(attempt.OwnLines([]string{tt.line})) == 1
			if own != tt.own {
				t.Errorf("%q counts: %t; want %t", tt.line, own, tt.own)
			}
		})
	}
}
