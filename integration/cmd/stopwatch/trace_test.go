package main

import (
	"testing"
	"time"
)

func TestCallsSideBySideCountOnce(t *testing.T) {
	calls := parseTrace(`
 lustre-agent-io-41      [000] .....     1.000000: sys_finit_module(fd: 7, uargs: 0, flags: 0)
 lustre-agent-io-42      [001] .....     2.000000: sys_finit_module(fd: 8, uargs: 0, flags: 0)
 lustre-agent-io-41      [000] .....     3.000000: sys_finit_module -> 0x0
 lustre-agent-io-42      [001] .....     4.000000: sys_finit_module -> 0x0
 lustre-agent-io-41      [000] .....     6.000000: sys_mount(dev_name: 1, dir_name: 2, type: 3, flags: 0, data: 4)
 lustre-agent-io-41      [000] .....     9.000000: sys_mount -> 0x0
`)
	if got := covered(calls, 0, 7*time.Second); got != 4*time.Second {
		t.Errorf("%v cover %v of the first 7 s; want 4s", calls, got)
	}
}
