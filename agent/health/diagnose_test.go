package health

import (
	"reflect"
	"syscall"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/nid"
)

func TestAnotherMountsLinesChangeNoVerdict(t *testing.T) {
	source, err := nid.ParseSource("10.0.0.1@tcp1:/work/a")
	if err != nil {
		t.Fatal(err)
	}
	others := []string{
		"LustreError: 15c-8: MGC10.0.0.1@tcp: The configuration from log 'scrach-client' failed (-2).",
		"LustreError: 15c-8: MGC10.0.0.1@tcp: The configuration from log 'work-client' failed (-2).",
		"LustreError: 11-0: home-MDT0000-mdc-ffff0001: operation mds_connect failed, in recovery",
		"Lustre: Server homework-MDT0000_UUID version (2.10.5.0) is much older than client.",
		"LustreError: bad mount options hard,device=10.0.0.1@tcp1:/home",
	}
	for _, errno := range []syscall.Errno{syscall.EIO, syscall.ENOENT, syscall.EINVAL, syscall.EACCES, syscall.EBUSY} {
		want := Diagnose(Attempt{Source: source, Err: errno})
		for _, line := range others {
			got := Diagnose(Attempt{Source: source, Err: errno, KernelLog: []string{line}})
			if !reflect.DeepEqual(got, want) {
				t.Errorf("%v with %q: got %+v; want %+v", errno, line, got, want)
			}
		}
	}
}
