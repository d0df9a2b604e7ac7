package fleet

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/fleet"
	"github.com/lustre-agent/lustre-agent/agent/fleet/cli"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/cluster"
)

// following is a node that has taken up the present spec of "scratch", with the given outcome.
func following(fs *v1.LustreFileSystem, outcome func(*snapshot.FileSystem)) *snapshot.Node {
	state := stateOf(snapshot.Mounted)
	state.FileSystems[0].Revision = revisionOf(fs)
	outcome(&state.FileSystems[0])
	return state
}

func awaitCounts(t *testing.T, fs *v1.LustreFileSystem, updated, mounted int32) {
	t.Helper()
	cluster.Eventually(t, func() error {
		check(t, admin.Get(t.Context(), client.ObjectKeyFromObject(fs), fs))
		s := fs.Status
		c := meta.FindStatusCondition(s.Conditions, v1.ConditionUpdated)
		counted := c != nil && c.ObservedGeneration == fs.Generation && *s.NodesUpdated == updated && *s.NodesMounted == mounted
		return expect(counted, "want %d updated and %d mounted: %+v", updated, mounted, s)
	})
}

// awaitWarning waits for an event about the object that has the reason and holds all the words.
func awaitWarning(t *testing.T, object client.Object, reason snapshot.Reason, words ...string) {
	t.Helper()
	cluster.Eventually(t, func() error {
		events := eventsAbout(t, object.GetName())
		found := slices.ContainsFunc(events, func(e corev1.Event) bool {
			return e.InvolvedObject.UID == object.GetUID() && e.Type == corev1.EventTypeWarning &&
				e.Reason == string(reason) && holdsAll(e.Message, words)
		})
		return expect(found, "want a warning %s with %q: %+v", reason, words, events)
	})
}

func holdsAll(text string, words []string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}

func expectCondition(t *testing.T, conditions []metav1.Condition, kind string, reason snapshot.Reason, words ...string) {
	t.Helper()
	c := meta.FindStatusCondition(conditions, kind)
	if c == nil || c.Reason != string(reason) || !holdsAll(c.Message, words) {
		t.Errorf("%s is %+v; want %s with %q", kind, c, reason, words)
	}
}

// awaitScreen waits until the command prints all the words.
func awaitScreen(t *testing.T, flags string, words ...string) string {
	t.Helper()
	var out bytes.Buffer
	cluster.Eventually(t, func() error {
		out.Reset()
		if err := runFleet(t.Context(), &out, strings.Fields(flags)...); !errors.Is(err, cli.ErrNotReady) {
			check(t, err)
		}
		return expect(holdsAll(out.String(), words), "want %q in:\n%s", words, &out)
	})
	return out.String()
}

func TestAFailedEditIsToldWithoutWaitingForTheInterval(t *testing.T) {
	fs := create(t, newFileSystem("scratch"))
	_, agents := startFleet(t, "edit", stateOf(snapshot.Mounted))
	// With this interval, a status that is not written at once is not written in this test.
	startController(t, 24*time.Hour, time.Hour)
	awaitCounts(t, fs, 1, 1)

	patch(t, fs, `{"spec":{"mgsNids":"10.0.0.77@tcp"}}`)
	agents[0].publish(following(fs, func(m *snapshot.FileSystem) {
		m.Updated = false
		m.Degraded = []snapshot.Impairment{{Reason: snapshot.ChangeFailed, Message: "no answer from 10.0.0.77@tcp"}}
		m.FailedChange = &snapshot.Verdict{Reason: snapshot.ServerUnreachable, Message: "no answer from 10.0.0.77@tcp", Next: "check the address"}
	}))
	awaitScreen(t, "", "the edit fails")
	expectScreen(t, "", nil, `
FILE SYSTEM  NODES  UPDATED  MOUNTED  STATE         SOURCE
scratch      1/1    0        1        ChangeFailed  10.0.0.77@tcp:/testfs

NODE    READY  CLIENT  KERNEL          scratch
edit-0  yes    2.15.8  6.1.0-40-amd64  ChangeFailed

FAIL  scratch: the edit fails with ServerUnreachable on edit-0
      no answer from 10.0.0.77@tcp
      next: check the address
      correct the edit or take it back, since new pods still get the last mount that worked

ready: Lustre is ready on 1 of 1 node; the last edit of scratch failed
`)
	// The controller gathers changes for a thirtieth of its interval. A new resource makes it look now.
	cluster.Eventually(t, func() error {
		nudge := newFileSystem("nudge")
		nudge.Name, nudge.GenerateName = "", "nudge-"
		create(t, nudge)
		check(t, admin.Get(t.Context(), client.ObjectKeyFromObject(fs), fs))
		return expect(*fs.Status.NodesUpdated == 0, "want no node updated")
	})
	words := []string{"ServerUnreachable", "10.0.0.77@tcp", "next: correct the edit", "check the address"}
	expectCondition(t, fs.Status.Conditions, v1.ConditionUpdated, snapshot.ChangeFailed, words...)
	expectCondition(t, fs.Status.Conditions, v1.ConditionReady, snapshot.Mounted)
	awaitWarning(t, fs, snapshot.ChangeFailed, words...)
}

func TestMaintenanceNamesWhatKeepsTheServersInUse(t *testing.T) {
	fs, home := newFileSystem("scratch"), newFileSystem("home")
	fs.Spec.Maintenance = true
	create(t, fs)
	create(t, home)
	hostPathPod := create(t, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "backup"},
		Spec:       corev1.PodSpec{NodeName: "held-0", Containers: []corev1.Container{{Name: "job", Image: "job"}}},
	})
	stateWith := func(holders ...snapshot.Task) *snapshot.Node {
		state := following(fs, func(m *snapshot.FileSystem) {
			m.Verdict = snapshot.Verdict{Reason: snapshot.Maintenance}
			m.Maintenance, m.Holders, m.Connected = true, holders, len(holders) > 0
		})
		state.FileSystems = append(state.FileSystems, snapshot.FileSystem{
			Name: "home", Verdict: state.Mounts, Revision: revisionOf(home), Updated: true, Connected: !home.Spec.Maintenance,
		})
		return state
	}
	holders := []snapshot.Task{
		{PID: 7, Command: "tail"},
		{Command: "bind at /var/lib/kubelet/pods/1/volumes/data", Pod: "team/writer", PodUID: "1"},
		{PID: 9, Command: "rsync", PodUID: string(hostPathPod.UID)},
	}
	_, agents := startFleet(t, "held", stateWith(holders...))
	startController(t, 100*time.Millisecond, time.Hour)
	awaitCounts(t, fs, 1, 1)
	awaitScreen(t, "", `
warn  scratch: still mounted on held-0
      held-0: held by pod team/writer, pod default/backup, tail
warn  scratch: do not stop the servers yet
      home is on the same servers, and is mounted on 1 node; put it in maintenance too
      scratch is mounted on 1 node
`)
	var overview fleet.Overview
	check(t, json.Unmarshal([]byte(awaitScreen(t, "-o json")), &overview))
	if got := overview.FileSystems[1]; got.Servers.MayStop || got.Mounted != 1 || got.Delays[0].Holders[1].Pod != "default/backup" {
		t.Errorf("the JSON has %+v; want one node, held by default/backup, and no leave to stop", got)
	}

	writes := agents[0].writes.Load()
	for _, holder := range holders {
		agents[0].publish(stateWith(holder))
		expectWrites(t, agents[0], writes)
	}

	agents[0].publish(stateWith())
	awaitCounts(t, fs, 1, 0)
	awaitScreen(t, "", "scratch: do not stop the servers yet")
	patch(t, home, `{"spec":{"maintenance":true}}`)
	agents[0].publish(stateWith())
	awaitScreen(t, "", "ok    scratch: the servers may be stopped")
	awaitScreen(t, "-l pool=gpu", "scratch: do not stop the servers yet", "without --selector")
}

func TestBadTunablesAreNamedOnTheResourceThatSetThem(t *testing.T) {
	fs := newFileSystem("scratch")
	fs.Spec.Tunables = map[string]string{"osc.*.max_rpc_in_flight": "32", "llite.*.max_read_ahead_mb": "lots"}
	create(t, fs)
	config := create(t, &v1.LustreClientConfig{
		ObjectMeta: metav1.ObjectMeta{Name: "gpu"},
		Spec:       v1.ClientConfigSpec{Tunables: map[string]string{"at_maxx": "600", "osc.*.checksum": "0"}},
	})
	bad := func(setBy, name, value string) snapshot.Tunable {
		return snapshot.Tunable{Name: name, Value: value, SetBy: setBy, State: snapshot.TunableRejected, Message: "refused"}
	}
	state := following(fs, func(m *snapshot.FileSystem) {
		m.Tunables = []snapshot.Tunable{
			bad(v1.ClientConfigKind, "osc.*.checksum", "0"),
			bad(v1.FileSystemKind, "llite.*.max_read_ahead_mb", "lots"),
			bad(v1.FileSystemKind, "osc.*.max_rpc_in_flight", "32"),
		}
	})
	state.ClientConfig = "gpu"
	state.Tunables = []snapshot.Tunable{bad(v1.ClientConfigKind, "at_maxx", "600")}
	_, agents := startFleet(t, "tuned", state, state)
	startController(t, 100*time.Millisecond, time.Hour)

	const (
		ofFileSystem = "llite.*.max_read_ahead_mb=lots: refused; osc.*.max_rpc_in_flight=32: refused; next:"
		ofConfig     = "at_maxx=600: refused; osc.*.checksum=0: refused; next:"
	)
	awaitWarning(t, fs, snapshot.TunableNotApplied, ofFileSystem)
	awaitWarning(t, config, snapshot.TunableNotApplied, ofConfig)
	awaitCounts(t, fs, 2, 2)
	expectCondition(t, fs.Status.Conditions, v1.ConditionTunablesApplied, snapshot.TunableNotApplied, ofFileSystem)
	check(t, admin.Get(t.Context(), client.ObjectKeyFromObject(config), config))
	expectCondition(t, config.Status.Conditions, v1.ConditionTunablesApplied, snapshot.TunableNotApplied, ofConfig)
	awaitScreen(t, "", "osc.*.checksum=0", "llite.*.max_read_ahead_mb=lots",
		"LustreClientConfig gpu: a tunable is not applied on 2 nodes: tuned-0, tuned-1\n      at_maxx=600: refused\n",
		"scratch: a tunable is not applied on 2 nodes: tuned-0, tuned-1\n      osc.*.max_rpc_in_flight=32: refused\n")

	for _, agent := range agents {
		agent.publish(following(fs, func(*snapshot.FileSystem) {}))
	}
	cluster.Eventually(t, func() error {
		var freshConfig v1.LustreClientConfig
		var freshFS v1.LustreFileSystem
		check(t, admin.Get(t.Context(), client.ObjectKeyFromObject(config), &freshConfig))
		check(t, admin.Get(t.Context(), client.ObjectKeyFromObject(fs), &freshFS))
		conditions := slices.Concat(freshConfig.Status.Conditions, freshFS.Status.Conditions)
		return expect(meta.FindStatusCondition(conditions, v1.ConditionTunablesApplied) == nil, "want no warning: %+v", conditions)
	})
}

func TestAMistypedNewResourceGetsAnEventWithTheCause(t *testing.T) {
	nodes, agents := startFleet(t, "typo", stateOf(snapshot.Mounting))
	startController(t, 100*time.Millisecond, time.Hour)
	for _, tt := range []struct {
		name          string
		spec          func(*v1.FileSystemSpec)
		onNode, event snapshot.Reason
		words         []string
	}{
		{name: "name", onNode: snapshot.FileSystemNotFound, event: snapshot.FileSystemNotFound, words: []string{"typo-0", "next: "}},
		{name: "option", onNode: snapshot.OptionRejected, event: snapshot.OptionRejected, words: []string{"typo-0", "next: "}},
		{name: "address", onNode: snapshot.ServerUnreachable, event: fleet.Outage, words: []string{"ServerUnreachable", "check the address"}},
		{name: "selector", onNode: snapshot.Mounting, event: fleet.NoNodes, words: []string{"spec.nodeSelector"}, spec: func(s *v1.FileSystemSpec) {
			s.NodeSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"pool": "gup"}}
		}},
		{name: "namespace", onNode: snapshot.InvalidConfig, event: snapshot.InvalidConfig, words: []string{"spec.namespaces"}, spec: func(s *v1.FileSystemSpec) {
			s.Namespaces = map[string]v1.NamespaceAccess{"Team A": {}}
		}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			fs := newFileSystem("scratch")
			if tt.spec != nil {
				tt.spec(&fs.Spec)
			}
			// A change from one failure to another may wait five minutes. One from Mounted does not.
			for _, reason := range []snapshot.Reason{snapshot.Mounted, tt.onNode} {
				agents[0].publish(stateOf(reason))
				awaitReason(t, nodes[0], reason)
			}
			awaitWarning(t, create(t, fs), tt.event, tt.words...)
		})
	}
}
