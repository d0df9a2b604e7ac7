package kube

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"pgregory.net/rapid"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func stateWith(reason snapshot.Reason, changes ...func(*snapshot.Node)) *snapshot.Node {
	verdict := snapshot.Verdict{Ready: reason == snapshot.Mounted, Reason: reason, Message: "evidence"}
	state := &snapshot.Node{
		BootID: "boot-1", Settled: true, Ready: verdict.Ready, Mounts: verdict,
		Modules:     snapshot.Modules{Verdict: snapshot.Verdict{Ready: true, Reason: snapshot.Loaded}},
		FileSystems: []snapshot.FileSystem{{Name: "scratch", Source: "10.0.0.1@tcp:/testfs", Verdict: verdict}},
	}
	for _, change := range changes {
		change(state)
	}
	return state
}

// written returns the Node as the API server leaves it after the agent's patch.
func written(t interface{ Fatal(...any) }, node *corev1.Node, state *snapshot.Node) *corev1.Node {
	before, _ := json.Marshal(node)
	patch := patchFor(node, wantedOn(node, state, "", ""), start)
	after, err := strategicpatch.StrategicMergePatch(before, patch.Encode(), node)
	result := &corev1.Node{}
	if err == nil {
		err = json.Unmarshal(after, result)
	}
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func edited(change func(*snapshot.FileSystem)) *snapshot.Node {
	return stateWith(snapshot.Mounted, func(s *snapshot.Node) { change(&s.FileSystems[0]) })
}

func failedEdit(reason snapshot.Reason) *snapshot.Node {
	return edited(func(fs *snapshot.FileSystem) { fs.FailedChange = &snapshot.Verdict{Reason: reason} })
}

func heldBy(pods ...string) *snapshot.Node {
	return edited(func(fs *snapshot.FileSystem) {
		fs.Degraded = []snapshot.Impairment{{Reason: snapshot.RemountPending}}
		for i, pod := range pods {
			fs.Holders = append(fs.Holders, snapshot.Task{PID: i, Pod: pod})
		}
	})
}

func connected(s *snapshot.Node) { s.FileSystems[0].Connected = true }

func badTunable(message string) *snapshot.Node {
	return edited(func(fs *snapshot.FileSystem) {
		fs.Tunables = []snapshot.Tunable{{Name: "osc.*.checksums", State: snapshot.TunableRejected, Message: message}}
	})
}

func TestUrgency(t *testing.T) {
	up, out := stateWith(snapshot.Mounted), stateWith(snapshot.ServerUnreachable)
	for _, tt := range []struct {
		name        string
		before, now *snapshot.Node
		want        urgency
	}{
		{"counters", up, stateWith(snapshot.Mounted, func(s *snapshot.Node) { s.FileSystems[0].Counters.Probes++ }), upToDate},
		{"a message", up, stateWith(snapshot.Mounted, func(s *snapshot.Node) { s.Mounts.Message = "more" }), detail},
		{"an impairment", up, stateWith(snapshot.Mounted, func(s *snapshot.Node) {
			s.FileSystems[0].Degraded = []snapshot.Impairment{{Reason: snapshot.MGSUnavailable, Message: "no MGS"}}
		}), detail},
		{"an outage starts", up, out, fleetWide},
		{"an outage goes on", out, stateWith(snapshot.Recovering), detail},
		{"another attempt to mount", out, stateWith(snapshot.Mounting), detail},
		{"an outage ends", out, up, fleetWide},
		{"the first mount", stateWith(snapshot.Mounting), up, immediate},
		{"the first diagnosis", stateWith(snapshot.Mounting), out, immediate},
		{"the server answers with a refusal", out, stateWith(snapshot.FileSystemNotFound), immediate},
		{"another address is tried", out, stateWith(snapshot.ServerUnreachable, func(s *snapshot.Node) { s.FileSystems[0].Source = "10.0.0.2@tcp:/testfs" }), immediate},
		{"a reboot", up, stateWith(snapshot.Mounted, func(s *snapshot.Node) { s.BootID = "boot-2" }), immediate},
		{"a pending upgrade", up, stateWith(snapshot.Mounted, func(s *snapshot.Node) { s.Modules.Pending = &snapshot.PendingUpgrade{} }), immediate},
		{"an edit is taken up", up, edited(func(fs *snapshot.FileSystem) { fs.Revision = "2" }), fleetWide},
		{"an edit works", up, edited(func(fs *snapshot.FileSystem) { fs.Updated = true }), fleetWide},
		{"an edit fails", up, failedEdit(snapshot.ServerUnreachable), fleetWide},
		{"it fails in another stage of an outage", failedEdit(snapshot.ServerUnreachable), failedEdit(snapshot.ConnectionRefused), detail},
		{"it fails for another cause", failedEdit(snapshot.ServerUnreachable), failedEdit(snapshot.OptionRejected), fleetWide},
		{"the first holders", heldBy(), heldBy("a/one"), fleetWide},
		{"holders come and go", heldBy("a/one"), heldBy("a/two", "a/three"), detail},
		{"a holder starts another process", heldBy("a/one", "a/two"), heldBy("a/two", "a/one", "a/one"), upToDate},
		{"the old mount goes", heldBy("a/one"), up, fleetWide},
		{"pods come and go", up, edited(func(fs *snapshot.FileSystem) { fs.Pods = []string{"a/one"} }), upToDate},
		{"the last mount goes in maintenance", stateWith(snapshot.Maintenance, connected), stateWith(snapshot.Maintenance), fleetWide},
		{"a bad tunable", up, badTunable("it is 8"), fleetWide},
		{"its message", badTunable("it is 8"), badTunable("it is 9"), detail},
		{"a file system goes", up, stateWith(snapshot.Mounted, func(s *snapshot.Node) { s.FileSystems = nil }), immediate},
	} {
		t.Run(tt.name, func(t *testing.T) {
			node := written(t, &corev1.Node{}, tt.before)
			if got := urgencyOf(shownOn(node), wantedOn(node, tt.now, "", "")); got != tt.want {
				t.Errorf("urgency %d; want %d", got, tt.want)
			}
		})
	}
}

// If a write left any difference, the agent would repeat it for ever.
func TestOneWriteSettlesAnyState(t *testing.T) {
	text := rapid.OneOf(rapid.String(), rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return strings.Repeat(string(b), 200) }))
	verdict := rapid.Custom(func(t *rapid.T) snapshot.Verdict {
		return snapshot.Verdict{Ready: rapid.Bool().Draw(t, "ready"), Reason: snapshot.Mounted, Message: text.Draw(t, "message"), Next: text.Draw(t, "next")}
	})
	rapid.Check(t, func(t *rapid.T) {
		node := &corev1.Node{}
		for range 2 {
			state := &snapshot.Node{Mounts: verdict.Draw(t, "mounts"), Problems: rapid.SliceOfN(text, 0, 6).Draw(t, "problems")}
			state.Modules.Version = text.Draw(t, "version")
			for _, name := range rapid.SliceOfN(rapid.StringMatching(`[a-z0-9./-]{0,70}`), 0, 3).Draw(t, "names") {
				word := text.Draw(t, "word")
				state.FileSystems = append(state.FileSystems, snapshot.FileSystem{
					Name: name, Verdict: verdict.Draw(t, "verdict"), FailedChange: rapid.Ptr(verdict, true).Draw(t, "edit"),
					Holders:  []snapshot.Task{{Command: word}, {Pod: word}},
					Tunables: []snapshot.Tunable{{Name: word, Value: word, Message: word}},
				})
			}
			node = written(t, node, state)
			if u := urgencyOf(shownOn(node), wantedOn(node, state, "", "")); u != upToDate {
				t.Fatalf("urgency %d after the write of %+v", u, node)
			}
			if faults := metav1validation.ValidateLabels(node.Labels, nil); len(faults) > 0 {
				t.Fatalf("the API server would refuse the labels: %v", faults)
			}
		}
	})
}

func TestTheReportIsBoundedAtTheLimitOfFileSystems(t *testing.T) {
	state := stateWith(snapshot.Mounted)
	long := strings.Repeat("x", 10000)
	for i := range 256 {
		state.FileSystems = append(state.FileSystems, snapshot.FileSystem{
			Name: fmt.Sprintf("%063d", i), Source: long, Verdict: snapshot.Verdict{Reason: snapshot.TargetsUnavailable, Message: long, Next: long},
			Revision: "01234567", Updated: true, Connected: true,
			FailedChange: &snapshot.Verdict{Reason: snapshot.ServerUnreachable, Message: long, Next: long},
			Holders:      []snapshot.Task{{Pod: long}, {PodUID: long}, {Command: long}},
			Tunables:     []snapshot.Tunable{{Name: long, Value: long, Message: long, SetBy: "LustreFileSystem"}},
		})
	}
	if size := len(wantedOn(&corev1.Node{}, state, "", "").report.Encode()); size > 96<<10 {
		t.Errorf("the report has %d bytes; want at most 96 KiB", size)
	}
}
