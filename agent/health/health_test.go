package health

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

var (
	epoch = time.Unix(1e9, 0)
	mds   = nid.NID{Host: "10.0.0.1", Net: nid.Net{Type: nid.TCP}}
	oss   = nid.NID{Host: "10.0.0.2", Net: nid.Net{Type: nid.TCP}}
)

func at(seconds float64) time.Time { return epoch.Add(time.Duration(seconds * float64(time.Second))) }

// healthyMount has the MGS at 0, MDTs at 1 and 2, and 20 OSTs from 3 on.
func healthyMount() Mount {
	m := Mount{Path: "/m", Port: 988, Proved: true, WasReady: true, LostOSTPercent: 5, Troubled: map[string]time.Duration{}, Servers: map[nid.NID]Server{}}
	m.Imports = []lustre.Import{{Target: "MGS", Kind: snapshot.MGS, State: lustre.Full, Server: mds}}
	for i := range 2 {
		m.Imports = append(m.Imports, lustre.Import{Target: fmt.Sprintf("fs-MDT%04x", i), Kind: snapshot.MDT, State: lustre.Full, Server: mds})
	}
	for i := range 20 {
		m.Imports = append(m.Imports, lustre.Import{Target: fmt.Sprintf("fs-OST%04x", i), Kind: snapshot.OST, State: lustre.Idle, Server: oss})
	}
	return m
}

func in(state lustre.ImportState, since time.Duration, indexes ...int) func(*Mount) {
	return func(m *Mount) {
		for _, i := range indexes {
			m.Imports[i].State, m.Troubled[m.Imports[i].Target] = state, since
		}
	}
}

func offNetwork(indexes ...int) func(*Mount) {
	return func(m *Mount) {
		in(lustre.Disconnected, time.Minute, indexes...)(m)
		for _, i := range indexes {
			m.Imports[i].Server = nid.NID{}
			m.Imports[i].NoAddress = true
		}
	}
}

func TestTheTableOfPartialFailures(t *testing.T) {
	for _, tt := range []struct {
		name   string
		fault  func(*Mount)
		ready  bool
		reason snapshot.Reason
		names  string
	}{
		{"idle OSTs are healthy", func(*Mount) {}, true, snapshot.Mounted, "22 of 22"},
		{"waking imports are no fault", in(lustre.Connecting, time.Second, 3, 4, 5), true, snapshot.Mounted, ""},
		{"the MGS alone", in(lustre.Disconnected, time.Minute, 0), true, snapshot.MGSUnavailable, "MGS"},
		{"a second MDT", in(lustre.Disconnected, time.Minute, 2), false, snapshot.TargetsUnavailable, "fs-MDT0001"},
		{"OSTs within the share", in(lustre.Disconnected, time.Minute, 4), true, snapshot.OSTsLost, "fs-OST0001"},
		{"OSTs past the share", in(lustre.Disconnected, time.Minute, 4, 5), false, snapshot.TargetsUnavailable, "2 of 20"},
		{"recovery", in("REPLAY_WAIT", time.Minute, 1), false, snapshot.Recovering, "fs-MDT0000"},
		{"idle OSTs on a silent server", func(m *Mount) { m.Servers[oss] = Server{Lost: true} }, false, snapshot.TargetsUnavailable, "10.0.0.2@tcp"},
		{"FULL imports on a silent MDS", func(m *Mount) { m.Servers[mds] = Server{Lost: true} }, false, snapshot.ServerUnreachable, "10.0.0.1@tcp"},
		{"a refusing MDS", func(m *Mount) { m.Servers[mds] = Server{Lost: true, Port: lnet.PortRefused} }, false, snapshot.ConnectionRefused, "988"},
		{"an MDT on another network", offNetwork(2), false, snapshot.NoRouteToServer, "no LNet network"},
		{"OSTs on another network", offNetwork(4, 5), false, snapshot.NoRouteToServer, "fs-OST0001, fs-OST0002"},
		{"the same, within the share", offNetwork(4), true, snapshot.OSTsLost, "no LNet network"},
		{"deactivated OSTs", func(m *Mount) { m.Imports[3].Deactivated, m.Imports[4].Deactivated = true, true }, true, snapshot.TargetsDeactivated, "fs-OST0000"},
		{"a deactivated root MDT", func(m *Mount) { m.Imports[1].Deactivated = true }, false, snapshot.TargetsUnavailable, "deactivated"},
		{"failover", func(m *Mount) { m.Imports[1].FailedOver = true }, true, snapshot.FailedOver, "fs-MDT0000"},
		{"one slow lookup", func(m *Mount) { m.LookupFailures = 1 }, true, snapshot.Mounted, ""},
		{"lookups keep failing", func(m *Mount) { m.LookupFailures, m.LookupError = 2, "EIO" }, false, snapshot.Unresponsive, "EIO"},
		{"OSTs that have yet to connect", func(m *Mount) { in(lustre.Connecting, time.Second, 3, 4)(m); m.WasReady = false }, false, snapshot.Mounting, "connecting"},
		{"no probe yet", func(m *Mount) { m.Proved = false }, false, snapshot.Mounting, "probe"},
	} {
		m := healthyMount()
		tt.fault(&m)
		got := Judge(epoch, m).Verdict
		reason, message := got.Reason, got.Message
		if len(got.Degraded) > 0 {
			reason, message = got.Degraded[0].Reason, got.Degraded[0].Message
		}
		if got.Ready != tt.ready || reason != tt.reason || !strings.Contains(message, tt.names) {
			t.Errorf("%s: got %+v; want ready=%t, %s, naming %q", tt.name, got, tt.ready, tt.reason, tt.names)
		}
	}
}

func TestWhenAServerIsLost(t *testing.T) {
	missed := Server{}.Answer(at(-3)).Ask(at(0)).Miss(lnet.PortUntried)
	for _, tt := range []struct {
		name   string
		server Server
		lost   bool
	}{
		{"one missed ping is not enough", missed.Judge(at(10), false), false},
		{"two are not, too soon", missed.Miss(lnet.PortUntried).Judge(at(3), false), false},
		{"two are, after the silence", missed.Miss(lnet.PortUntried).Judge(at(4), false), true},
		{"a stalled socket is a second sign", missed.Observe(at(4), lnet.Connection{Quiet: 7 * time.Second, Stalled: true}).Judge(at(4), false), true},
		{"so is a hanging lookup", missed.Judge(at(4), true), true},
		{"data excuses pings behind heavy I/O", missed.Miss(lnet.PortUntried).Observe(at(5), lnet.Connection{Quiet: time.Second}).Judge(at(5), true), false},
		{"data does not end a loss", Server{Lost: true}.Observe(at(5), lnet.Connection{}), true},
		{"an answer does", Server{Lost: true}.Answer(at(5)), false},
	} {
		if tt.server.Lost != tt.lost {
			t.Errorf("%s: %+v", tt.name, tt.server)
		}
	}
}

func TestWhenAServerInUseIsLost(t *testing.T) {
	asked := Server{}.Answer(at(-2)).Observe(at(0), lnet.Connection{Quiet: 2 * time.Second}).Ask(at(0))
	stalled := asked.Observe(at(2), lnet.Connection{Quiet: 4 * time.Second, Stalled: true})
	underIO := Server{}.Observe(at(2), lnet.Connection{Quiet: 2 * time.Second, Unanswered: 2 * time.Second, Stalled: true})
	for _, tt := range []struct {
		name                  string
		server                Server
		seconds               float64
		onePath, requestsFail bool
		lost                  bool
	}{
		{"a kernel that is silent to old and new connections", stalled.Miss(lnet.PortDropped), 2.5, true, false, true},
		{"the same, counted from a write", underIO.Ask(at(1)).Miss(lnet.PortDropped), 2.5, true, false, true},
		{"a stalled socket beside an open port, at first", stalled.Miss(lnet.PortOpen), 3, true, false, false},
		{"and later", stalled.Miss(lnet.PortOpen), 4, true, false, true},
		{"a stalled socket before any ping is missed", stalled, 9, true, false, false},
		{"a busy server that misses pings", asked.Miss(lnet.PortOpen).Miss(lnet.PortOpen), 60, true, false, false},
		{"one that drops new connections too", asked.Miss(lnet.PortDropped).Miss(lnet.PortDropped), 60, true, false, false},
		{"one dead rail", stalled.Miss(lnet.PortDropped).Miss(lnet.PortDropped), 60, false, false, false},
		{"requests that fail too, at first", asked.Miss(lnet.PortUntried), 9, false, true, false},
		{"and later", asked.Miss(lnet.PortUntried), 10, false, true, true},
		{"unless another import had a reply", asked.Miss(lnet.PortUntried).HeardAgo(at(10), 3*time.Second), 10, false, true, false},
	} {
		if got := tt.server.JudgeInUse(at(tt.seconds), tt.onePath, tt.requestsFail); got.Lost != tt.lost {
			t.Errorf("%s: %+v; want lost to be %t", tt.name, got, tt.lost)
		}
	}
}

func TestTheKernelLogTellsApartWhatSharesAnErrno(t *testing.T) {
	const older = "Lustre: Client version (2.15.6). Server fs-MDT0000_UUID version (2.10.5.0) is much older than client. Consider upgrading server"
	for _, tt := range []struct {
		err    error
		log    string
		reason snapshot.Reason
		names  string
	}{
		{syscall.EINVAL, older, snapshot.VersionIncompatible, "(2.15.6). Server fs-MDT0000_UUID version (2.10.5.0)"},
		{syscall.EINVAL, strings.ReplaceAll(older, "fs-", "other-"), snapshot.MountFailed, "an option was refused, or"},
		{syscall.EINVAL, "", snapshot.MountFailed, "an option was refused, or"},
		{syscall.EINVAL, "LustreError: 152-6: Unknown option 'encrypt', won't mount.", snapshot.OptionRejected, "encrypt"},
		{syscall.ENOENT, "LustreError: 15c-8: MGC1.1.1.1@tcp: The configuration from log 'fs-client' failed (-2).", snapshot.FileSystemNotFound, "the MGS knows no"},
		{syscall.ENOENT, "LustreError: 9:0:(llite_lib.c:646:client_common_fill_super()) cannot mds_connect: rc = -2", snapshot.SubdirectoryNotFound, "a/b"},
		{syscall.ENOENT, older, snapshot.FileSystemNotFound, "either"},
		{syscall.EACCES, "", snapshot.AccessDenied, "permission denied"},
	} {
		got := Diagnose(Attempt{Source: nid.Source{FSName: "fs", Subdirectory: "a/b"}, Err: tt.err, KernelLog: []string{tt.log}})
		if got.Reason != tt.reason || !strings.Contains(got.Message, tt.names) || got.Next == "" {
			t.Errorf("%v with %q: got %+v; want %s, naming %q", tt.err, tt.log, got, tt.reason, tt.names)
		}
	}
}

func TestBusyTaskIsNotABlockedOne(t *testing.T) {
	var waits Waits
	for second := range uint64(30) {
		waits = waits.Next(at(float64(second)), []lustre.Waiter{
			{Task: snapshot.Task{PID: 1}, Thread: 1, Call: "read", Wakeups: second},
			{Task: snapshot.Task{PID: 2}, Thread: 2, Call: "read", Wakeups: second * 100},
			{Task: snapshot.Task{PID: 3}, Thread: 3, Call: fmt.Sprint("write ", second)},
		})
	}
	if got := waits.Blocked(); len(got) != 1 || got[0].PID != 1 || !got[0].Since.Equal(epoch) {
		t.Errorf("blocked: %+v; want only process 1, since the first scan", got)
	}
}

func TestCapacityNamesFullAndReadOnlyTargets(t *testing.T) {
	capacity, impairments := Capacity(lustre.Space{}, map[string]lustre.Space{
		"OST0": {Bytes: 100, AvailableBytes: 1, Inodes: 100, FreeInodes: 90},
		"OST1": {Bytes: 100, AvailableBytes: 80, Inodes: 100, FreeInodes: 50, ReadOnly: true},
	})
	if got := fmt.Sprint(capacity.FullestTarget, capacity.FullestInodesTarget, impairments); got != "OST0OST1[{TargetFull out of space or inodes: OST0} {ReadOnly read-only on the server: OST1}]" {
		t.Error(got)
	}
}
