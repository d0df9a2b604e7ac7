package lustre_test

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/internal/monitor"
	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// replay shows a monitor what a real client's files said during a failover. See integration/failover for the format.
// Pings are answered by the recorded truth. Prompts do nothing, since the recording has the real agent's.
type replay struct {
	t       *testing.T
	monitor *monitor.Monitor
	in      monitor.Input
	root    string
	// serving has the servers that answer, each with its targets.
	serving map[string][]string
	// copiedAt is when each device's files were last replaced.
	copiedAt map[string]time.Time
	running  []runningProbe
	// story is each new reason.
	story []snapshot.Reason
}

type runningProbe struct {
	id     monitor.ProbeID
	result action.Result
	endsAt time.Time
}

func newReplay(t *testing.T) *replay {
	r := &replay{t: t, root: t.TempDir(), copiedAt: map[string]time.Time{}}
	r.in = monitor.Input{
		Subjects: []monitor.Subject{{
			Key:        monitor.Key{Path: "/mnt/lustre/ha", MountID: 1},
			FileSystem: "ha",
			Source:     "10.77.0.6@tcp:10.77.0.5@tcp:/hafs",
		}},
		LNet:    plan.LNetStatus{Direct: []nid.Net{{Type: nid.TCP}}},
		CanPing: true,
	}
	r.in.LNet.Interfaces = []snapshot.Interface{{Network: "tcp", NID: "10.77.0.100@tcp", Up: true}}
	r.in.Now = time.Unix(1000, 0)
	r.monitor = monitor.New(r.in.Now, nil, nil)
	return r
}

// play returns the last verdict.
func (r *replay) play(file string) snapshot.Verdict {
	archive, err := txtar.ParseFile(file)
	r.check(err)
	start := r.in.Now
	for _, file := range archive.Files {
		when, name, _ := strings.Cut(file.Name, " ")
		elapsed, err := time.ParseDuration(when)
		r.check(err)
		// The first round of reads may have taken more than a second.
		if elapsed > time.Second {
			r.runUntil(start.Add(elapsed))
		}
		r.put(name, file.Data)
	}
	r.runUntil(r.in.Now.Add(10 * time.Second))
	return r.verdict()
}

func (r *replay) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *replay) put(name string, data []byte) {
	if name == "servers" {
		r.serving = map[string][]string{}
		for line := range strings.Lines(string(data)) {
			fields := strings.Fields(line)
			r.serving[fields[0]] = fields[1:]
		}
		return
	}
	path := filepath.Join(r.root, "lustre", name)
	r.check(os.MkdirAll(filepath.Dir(path), 0o755))
	r.check(os.WriteFile(path, data, 0o644))
	r.copiedAt[filepath.Base(filepath.Dir(name))] = r.in.Now
}

func (r *replay) verdict() snapshot.Verdict { return r.monitor.Health(r.in.Subjects[0].Key).Verdict }

func (r *replay) runUntil(end time.Time) {
	for ; r.in.Now.Before(end); r.in.Now = r.in.Now.Add(100 * time.Millisecond) {
		r.running = slices.DeleteFunc(r.running, func(probe runningProbe) bool {
			ended := r.in.Due(probe.endsAt)
			if ended {
				r.monitor.Apply(r.in.Clock, probe.id, probe.result)
			}
			return ended
		})
		r.monitor.Judge(r.in)
		for _, probe := range r.monitor.Schedule(r.in, nil).Probes {
			result, takes := r.answer(probe.Action)
			r.running = append(r.running, runningProbe{id: probe.ID, result: result, endsAt: r.in.Now.Add(takes)})
		}
		if reason := r.verdict().Reason; len(r.story) == 0 || r.story[len(r.story)-1] != reason {
			r.t.Logf("%4ds %s: %s", r.in.Now.Unix()-1000, reason, r.verdict().Message)
			r.story = append(r.story, reason)
			if reason == snapshot.Mounted {
				r.checkTruth()
			}
		}
	}
}

func (r *replay) answer(probe action.Action) (result action.Result, takes time.Duration) {
	switch probe := probe.(type) {
	case action.ReadImports:
		return r.read(), 0
	case action.Ping:
		if _, answers := r.serving[probe.Server.String()]; answers {
			return action.Pinged{Answered: true}, 0
		}
		return action.Pinged{TimedOut: true, Port: lnet.PortDropped}, health.PingTimeout
	case action.LookUp:
		if r.replies("hafs-MDT0000") {
			return action.LookedUp{}, 0
		}
		return action.LookedUp{Err: context.DeadlineExceeded}, health.LookupTimeout
	case action.PingTargets:
		isSilent := func(asked action.MountTarget) bool { return !r.replies(asked.Target.Target) }
		return action.TargetsPinged{Replied: slices.DeleteFunc(slices.Clone(probe.Targets), isSilent)}, 0
	}
	return action.Done{}, 0
}

func (r *replay) read() action.ImportsRead {
	instance, client, err := lustre.ReadUnder(r.root)
	r.check(err)
	for i, imp := range client.Imports {
		for device, at := range r.copiedAt {
			isMGS := imp.Kind == snapshot.MGS && strings.HasPrefix(device, "MGC")
			if isMGS || strings.HasPrefix(device, imp.Target) {
				client.Imports[i].SinceReply += r.in.Now.Sub(at)
			}
		}
	}
	return action.ImportsRead{Instance: instance, Client: client}
}

// replies reports whether a target's import is connected to the server that really has it.
func (r *replay) replies(target string) bool {
	return slices.ContainsFunc(r.read().Client.Imports, func(imp lustre.Import) bool {
		isThere := slices.Contains(r.serving[imp.Server.String()], strings.TrimPrefix(target, "hafs-"))
		return imp.Target == target && imp.State == lustre.Full && isThere
	})
}

// checkTruth fails the test if a mount that has just become ready has a target that is mounted nowhere.
func (r *replay) checkTruth() {
	mounted := slices.Concat(slices.Collect(maps.Values(r.serving))...)
	for _, imp := range r.read().Client.Imports {
		if imp.Kind != snapshot.MGS && !slices.Contains(mounted, strings.TrimPrefix(imp.Target, "hafs-")) {
			r.t.Errorf("the mount is ready while no server has %s", imp.Target)
		}
	}
}

func TestRecordedFailoversTellOneSteadyStory(t *testing.T) {
	const (
		onA = "hafs-MDT0000 at 10.77.0.5@tcp, hafs-OST0000 at 10.77.0.5@tcp, hafs-OST0002 at 10.77.0.5@tcp"
		onB = "hafs-MDT0000 at 10.77.0.6@tcp, hafs-OST0000 at 10.77.0.6@tcp, hafs-OST0002 at 10.77.0.6@tcp"
	)
	targetLoss := []snapshot.Reason{snapshot.TargetsUnavailable, snapshot.Recovering, snapshot.Mounted}
	serverLoss := append([]snapshot.Reason{snapshot.ServerUnreachable}, targetLoss...)
	for _, tt := range []struct {
		step   string
		outage []snapshot.Reason
		// moved are the targets that end on another server than they began on.
		moved string
	}{
		{step: "PowerLoss", outage: serverLoss, moved: onB},
		{step: "PowerCycleWithThePartnerDead", outage: serverLoss},
		{step: "ServerReturnsEmpty", outage: serverLoss, moved: "hafs-MDT0001 at 10.77.0.6@tcp"},
		{step: "MGSLosesPower", moved: "MGS at 10.77.0.6@tcp"},
		{step: "Failback", outage: targetLoss, moved: onA},
		{step: "OSTsUnmountedOnLiveServers", outage: targetLoss},
	} {
		for _, client := range []string{"idle-2.15.8", "busy-2.17.0"} {
			t.Run(tt.step+"/"+client, func(t *testing.T) {
				r := newReplay(t)
				last := r.play("testdata/failover/" + tt.step + "-" + client + ".txtar")
				story := append([]snapshot.Reason{snapshot.Mounting, snapshot.Mounted}, tt.outage...)
				if !slices.Equal(r.story, story) {
					t.Errorf("the reasons were %v; want %v", r.story, story)
				}
				var degraded []snapshot.Impairment
				if tt.moved != "" {
					degraded = []snapshot.Impairment{{Reason: snapshot.FailedOver, Message: "served by a failover partner: " + tt.moved}}
				}
				if !slices.Equal(last.Degraded, degraded) {
					t.Errorf("it ends degraded by %v; want %v", last.Degraded, degraded)
				}
			})
		}
	}
}
