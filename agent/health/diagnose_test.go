package health

import (
	"context"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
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

func TestCausesThatLookLikeOthers(t *testing.T) {
	const (
		older      = "Lustre: Server fs-MDT0000_UUID version (2.10.5.0) is much older than client. Consider upgrading server"
		offNetwork = `Lustre:    cmd=cf003 0:fs-OST0001-osc  1:fs-OST0001_UUID  2:10.77.0.10@tcp9  \x0a`
		noNIDs     = "Lustre: 9:0:(ldlm_lib.c:562:client_obd_setup()) fs-MDT0000-mdc-ffff01: config has no valid NIDs, force dynamic NIDs"
		noLctl     = "LustreError: 9:0:(obd_config.c:1:process_param2_config()) lctl: error invoking upcall /usr/sbin/lctl set_param x"
	)
	for _, tt := range []struct {
		name   string
		err    error
		log    []string
		reason snapshot.Reason
		says   string
	}{
		{"target on another network", syscall.ENOENT, []string{offNetwork, "Lustre: Unmounted fs-client"},
			snapshot.NoRouteToServer, "fs-OST0001 is at 10.77.0.10@tcp9, and this node has neither the network tcp9"},
		{"first MDT on another network", context.DeadlineExceeded, []string{noNIDs}, snapshot.NoRouteToServer, "fs-MDT0000"},
		{"old server that refuses", syscall.EACCES, []string{older}, snapshot.AccessDenied, "permission denied"},
		{"old server in recovery", syscall.EBUSY, []string{older, "Lustre: fs-MDT0000: in recovery"}, snapshot.Recovering, "recovery"},
		{"link", syscall.EINVAL, nil, snapshot.MountFailed, "a/b is a symbolic link"},
		{"host without lctl", syscall.EIO, []string{noLctl, "LustreError: the cause"}, snapshot.MountFailed, "says: the cause"},
	} {
		got := Diagnose(Attempt{Source: nid.Source{FSName: "fs", Subdirectory: "a/b"}, Err: tt.err, KernelLog: tt.log})
		if got.Reason != tt.reason || !strings.Contains(got.Message, tt.says) {
			t.Errorf("%s: got %+v; want %s, saying %q", tt.name, got, tt.reason, tt.says)
		}
	}
}
