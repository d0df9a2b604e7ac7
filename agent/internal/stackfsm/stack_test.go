package stackfsm

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/internal/ledger"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

var clock = decide.Clock{Now: time.Unix(1000, 0)}

func ourMount(name string) Mount {
	m := Mount{Group: ledger.Group{Name: name}, Removable: true}
	m.Instance = lustre.Instance{FSName: name, ID: "1"}
	return m
}

// upgradeWaiting is a stack that works and has just been looked at, on a cordoned node with new modules and one idle mount.
func upgradeWaiting(phase Phase) (Stack, Input) {
	s := Stack{Phase: phase, Superblocks: []lustre.Instance{ourMount("a").Instance}}
	s.Modules.Verdict = snapshot.Verdict{Ready: true, Reason: snapshot.Loaded}
	s.Modules.Pending = &snapshot.PendingUpgrade{Version: "2.16", Message: "2.16 is wanted"}
	s.LNet.Verdict = snapshot.Verdict{Ready: true, Reason: snapshot.Configured}
	s.loader.nextAt = clock.Now.Add(time.Hour)
	s.network = network{listed: true, startedAt: clock.Now, nextAt: clock.Now.Add(time.Hour)}
	s.drain.change = change{name: s.Modules.Pending.Message, reload: true}
	return s, Input{Clock: clock, MayUpgrade: true, OwnsAny: true, Mounts: []Mount{ourMount("a")}}
}

func outcome(s Stack, d Decision) string {
	text := s.Phase.String()
	for _, started := range []action.Action{d.Modules.Start, d.LNet.Start} {
		if started != nil {
			text += ", " + strings.TrimPrefix(fmt.Sprintf("%T", started), "action.")
		}
	}
	return text
}

func TestNext(t *testing.T) {
	type edit = func(*Stack, *Input)
	unmounted := func(s *Stack, in *Input) { s.Superblocks, in.Mounts = nil, nil }
	tearDown := func(_ *Stack, in *Input) { in.TearDown = true }
	for _, tt := range []struct {
		name  string
		phase Phase
		edits []edit
		want  string
	}{
		{"an upgrade starts with a list of the users", Up, nil, "Checking, FindUsers"},
		{"not unless the operator allows it", Up, []edit{func(_ *Stack, in *Input) { in.MayUpgrade = false }}, "Up"},
		{"running jobs: not under a pod", Up, []edit{func(_ *Stack, in *Input) { in.Pods = make([]snapshot.Task, 1) }}, "Up"},
		{"running jobs: a pod that comes ends a drain", Draining, []edit{func(_ *Stack, in *Input) { in.Pods = make([]snapshot.Task, 1) }}, "Up"},
		{"running jobs: not while a container has a superblock", Up, []edit{func(_ *Stack, in *Input) { in.Mounts = nil }}, "Up"},
		{"make before break: not while an edit is unproved", Up, []edit{func(_ *Stack, in *Input) { in.Unproved = true }}, "Up"},
		{"ownership: not under someone else's mount", Up, []edit{func(_ *Stack, in *Input) { in.Mounts[0].Removable = false }}, "Up"},
		{"ownership: not of someone else's modules", Up, []edit{func(s *Stack, _ *Input) { s.Modules.Pending.Adopted = true }}, "Up"},
		{"no news: not if the superblocks cannot be listed", Up, []edit{func(s *Stack, _ *Input) { s.network.listed = false }}, "Up"},
		{"no news: nothing is loaded without a configuration", Loading,
			[]edit{func(s *Stack, in *Input) { s.loader.nextAt, in.ConfigError = time.Time{}, "a typo" }}, "Loading"},

		{"the stack goes once the mounts have", Draining, []edit{unmounted}, "TakingDown, TakeDown"},
		{"not beside a look at LNet", Draining, []edit{unmounted, func(s *Stack, _ *Input) { s.network.looking = true }}, "Draining"},
		{"not beside another call", Draining, []edit{unmounted, func(_ *Stack, in *Input) { in.Busy = true }}, "Draining"},
		{"and nothing starts beside that", TakingDown, []edit{func(s *Stack, _ *Input) { s.loader, s.network = loader{}, network{} }}, "TakingDown"},

		{"a teardown waits for the agent's mounts", Draining, []edit{tearDown}, "Draining"},
		{"and then takes the stack down", Draining, []edit{tearDown, unmounted}, "TakingDown, TakeDown"},
		{"ownership: but not under someone else's", Draining, []edit{tearDown, func(_ *Stack, in *Input) { in.Mounts[0].Removable = false }}, "Down"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s, in := upgradeWaiting(tt.phase)
			for _, edit := range tt.edits {
				edit(&s, &in)
			}
			if got := outcome(Next(s, in)); got != tt.want {
				t.Errorf("got %q; want %q", got, tt.want)
			}
		})
	}
}

func TestOnlyAnEmptyListOfUsersStartsADrain(t *testing.T) {
	for _, tt := range []struct {
		users action.Users
		want  Phase
	}{
		{action.Users{}, Draining},
		{action.Users{Tasks: make([]snapshot.Task, 1)}, Up},
		{action.Users{Err: errors.New("no child")}, Up},
	} {
		s, _ := upgradeWaiting(Checking)
		if got, _ := Apply(s, clock, tt.users); got.Phase != tt.want {
			t.Errorf("after %+v the phase is %s; want %s", tt.users, got.Phase, tt.want)
		}
	}
}

func TestAMountThatRefusedGoesFirstNextTime(t *testing.T) {
	s, in := upgradeWaiting(Draining)
	in.Mounts = []Mount{ourMount("a"), ourMount("b")}
	in.Mounts[1].Held = true
	s, _ = Next(s, in)
	if s.Phase != Up {
		t.Fatalf("the phase is %s; want the drain ended", s.Phase)
	}

	in.Mounts[1].Held = false
	s.Phase = Draining
	s, _ = Next(s, in)
	if a, b := s.Unmounts(in.Mounts[0].Group), s.Unmounts(in.Mounts[1].Group); a || !b {
		t.Errorf("a is to go: %t, and b: %t; want only b", a, b)
	}
}
