package fleet

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/internal/revision"
	"github.com/lustre-agent/lustre-agent/agent/kube/report"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func TestWhereOneNodeStands(t *testing.T) {
	type (
		resource = v1.LustreFileSystem
		mount    = snapshot.FileSystem
	)
	maintain := func(fs *resource) { fs.Spec.Maintenance = true }
	deselect := func(fs *resource) {
		fs.Spec.NodeSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"pool": "cpu"}}
	}
	unmounted := func(m *mount) { m.Connected, m.Updated = false, false }
	idle := func(m *mount) { m.Reason, m.Ready, m.Connected = snapshot.Idle, false, false }
	failed := func(m *mount) { m.Updated, m.FailedChange = false, &snapshot.Verdict{Reason: snapshot.OptionRejected} }
	earlier := func(m *mount) { m.Revision = "earlier" }
	keepsOld := func(m *mount) { m.Degraded = []snapshot.Impairment{{Reason: snapshot.RemountPending}} }
	rebooted := func(n *corev1.Node) { n.Status.NodeInfo.BootID = "later" }
	says := func(text string) func(*corev1.Node) {
		return func(n *corev1.Node) { n.Annotations[report.Annotation] = text }
	}
	forgotten := func(n *corev1.Node) {
		says(`{"v":1}`)(n)
		delete(n.Labels, v1.FileSystemLabel("scratch"))
	}
	for _, tt := range []struct {
		name  string
		spec  func(*resource)
		mount []func(*mount)
		node  func(*corev1.Node)
		// want is nodesUpdated, nodesMounted, the reason of Updated, and the cause of any delay.
		want string
	}{
		{name: "up to date", want: "1 1 Updated"},
		{name: "has not seen the edit", mount: []func(*mount){earlier}, want: "0 1 Updating NotUpdated"},
		{name: "the edit fails", mount: []func(*mount){failed}, want: "0 1 ChangeFailed"},
		{name: "an earlier edit failed", mount: []func(*mount){failed, earlier}, want: "0 1 Updating NotUpdated"},
		{name: "keeps an old mount", mount: []func(*mount){keepsOld}, want: "1 1 Updated OldMountInUse"},
		{name: "idle", mount: []func(*mount){idle}, want: "0 0 Updated"},
		{name: "silent", mount: []func(*mount){unmounted}, node: rebooted, want: "0 1 Updating AgentSilent"},
		{name: "older", spec: maintain, node: says(`{"v":1,"fileSystems":{"scratch":{"reason":"Maintenance"}}}`), want: "0 1 Updating AgentOlder"},
		{name: "has not seen the resource", node: says(`{"v":1,"tracksChanges":true}`), want: "0 1 Updating NotUpdated"},
		{name: "refuses the edit", want: "0 1 ChangeFailed", node: says(`{"v":1,"tracksChanges":true,
			"problems":["LustreFileSystem scratch: spec.mountRoot: it overlaps"],
			"fileSystems":{"scratch":{"ready":true,"reason":"Mounted","revision":"earlier","connected":true}}}`)},
		{name: "held in maintenance", spec: maintain, want: "1 1 Updated StillMounted"},
		{name: "unmounted in maintenance", spec: maintain, mount: []func(*mount){unmounted}, want: "1 0 Updated"},
		{name: "idle, and has not heard of the maintenance", spec: maintain, mount: []func(*mount){idle, earlier}, want: "0 1 Updated StillMounted"},
		{name: "no longer selected", spec: deselect, want: "0 1 Updated StillMounted"},
		{name: "no longer selected, and silent", spec: deselect, node: rebooted, want: "0 1 Updated AgentSilent"},
		{name: "not selected, older, and without it", spec: deselect, node: forgotten, want: "0 0 Updated"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			fs := scratch()
			if tt.spec != nil {
				tt.spec(fs)
			}
			object := nodeWith("a", snapshot.Mounted, func(state *snapshot.Node) {
				m := &state.FileSystems[0]
				m.Revision, m.Updated, m.Connected = revision.Of(fs), true, true
				for _, change := range tt.mount {
					change(m)
				}
			})
			if tt.node != nil {
				tt.node(object)
			}
			nodes := []Node{NodeOf(object)}
			status := StatusOf(fs, nodes, metav1.Now())
			updated := meta.FindStatusCondition(status.Conditions, v1.ConditionUpdated)
			got := fmt.Sprintf("%d %d %s", *status.NodesUpdated, *status.NodesMounted, updated.Reason)
			for _, delay := range ProgressOf(fs, nodes).Delays {
				got += " " + string(delay.Cause)
			}
			if got != tt.want {
				t.Errorf("got %s; want %s", got, tt.want)
			}
		})
	}
}

func TestMayTheServersBeStopped(t *testing.T) {
	for _, tt := range []struct {
		name, source         string
		maintenance, mounted bool
		want                 string
	}{
		{name: "another is mounted", source: "10.0.0.1@tcp:/home", mounted: true, want: "false [{other false 1}] []"},
		{name: "through a failover server on another network", source: "10.0.0.2@o2ib:10.0.0.1@o2ib:/home", mounted: true, want: "false [{other false 1}] []"},
		{name: "another could be mounted at any time", source: "10.0.0.1@tcp:/home", want: "false [{other false 0}] []"},
		{name: "another is held in maintenance", source: "10.0.0.1@tcp:/home", maintenance: true, mounted: true, want: "false [{other true 1}] []"},
		{name: "both have let go", source: "10.0.0.1@tcp:/home", maintenance: true, want: "true [] []"},
		{name: "other servers", source: "10.0.0.2@tcp:/home", mounted: true, want: "true [] []"},
		{name: "perhaps another name for them", source: "mgs@tcp:/testfs", mounted: true, want: "true [] [{other false 1}]"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			fs, other := scratch(), scratch()
			fs.Spec.Maintenance = true
			other.Name, other.Spec.Source, other.Spec.Maintenance = "other", tt.source, tt.maintenance
			node := nodeWith("a", snapshot.Maintenance, func(state *snapshot.Node) {
				state.FileSystems[0].Revision = revision.Of(fs)
				state.FileSystems = append(state.FileSystems, snapshot.FileSystem{Name: "other", Revision: revision.Of(other), Connected: tt.mounted})
			})
			use := OverviewOf([]*v1.LustreFileSystem{fs, other}, []*corev1.Node{node}).FileSystems[1].Servers
			if got := fmt.Sprint(use.MayStop, use.Users, use.PossibleUsers); got != tt.want {
				t.Errorf("got %s; want %s", got, tt.want)
			}
		})
	}
}

func TestManyBadTunablesAreAllNamedUntilCorrected(t *testing.T) {
	fs := scratch()
	fs.Spec.Tunables = map[string]string{}
	node := nodeWith("a", snapshot.Mounted, func(state *snapshot.Node) {
		for i := range 12 {
			name := fmt.Sprintf("osc.*.setting_%02d", i)
			fs.Spec.Tunables[name] = "1"
			state.FileSystems[0].Tunables = append(state.FileSystems[0].Tunables, snapshot.Tunable{
				Name: name, Value: "1", SetBy: v1.FileSystemKind, State: snapshot.TunableUnknown, Message: strings.Repeat("cause ", 20),
			})
		}
	})
	fs.Spec.Tunables["osc.*.setting_03"] = "corrected"
	message := fileSystemTunables(fs, []Node{NodeOf(node)}).Message
	for name, value := range fs.Spec.Tunables {
		if strings.Contains(message, name) == (value == "corrected") || len(message) > maxMessage {
			t.Errorf("with %s=%s, got %q; want the names of the bad ones only, in %d bytes", name, value, message, maxMessage)
		}
	}
}
