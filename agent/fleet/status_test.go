package fleet

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/kube/report"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func scratch() *v1.LustreFileSystem {
	return &v1.LustreFileSystem{
		ObjectMeta: metav1.ObjectMeta{Name: "scratch"},
		Spec:       v1.FileSystemSpec{Source: "10.0.0.1@tcp:/testfs", MountRoot: "/mnt/lustre/scratch"},
	}
}

// nodeWith returns a Node on which scratch has the reason.
func nodeWith(name string, reason snapshot.Reason, changes ...func(*snapshot.Node)) *corev1.Node {
	verdict := snapshot.Verdict{Ready: reason == snapshot.Mounted, Reason: reason, Message: strings.Repeat("evidence ", 100)}
	state := &snapshot.Node{FileSystems: []snapshot.FileSystem{{Name: "scratch", Verdict: verdict}}}
	for _, change := range changes {
		change(state)
	}
	status, ready, label := corev1.ConditionFalse, "false", v1.FileSystemNotReady
	if verdict.Ready {
		status, ready, label = corev1.ConditionTrue, "true", v1.FileSystemReady
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:        name,
			Labels:      map[string]string{"pool": "gpu", v1.LabelReady: ready, v1.FileSystemLabel("scratch"): label},
			Annotations: map[string]string{report.Annotation: report.Summarize(state).Encode()},
		},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{
			{Type: v1.ConditionModulesReady, Status: corev1.ConditionTrue},
			{Type: v1.ConditionMountsReady, Status: status, Reason: string(reason)},
		}},
	}
}

func nodesWith(reasons ...snapshot.Reason) []Node {
	var objects []*corev1.Node
	for i, reason := range reasons {
		objects = append(objects, nodeWith(fmt.Sprintf("%0253d", i), reason))
	}
	return NodesOf(objects)
}

func TestReadyCondition(t *testing.T) {
	const up, out = snapshot.Mounted, snapshot.ServerUnreachable
	wasOut := func(fs *v1.LustreFileSystem) { fs.Status = StatusOf(fs, nodesWith(out), metav1.Now()) }
	for _, tt := range []struct {
		name   string
		change func(*v1.LustreFileSystem)
		nodes  []Node
		want   string
	}{
		{name: "all ready", nodes: nodesWith(up, up), want: "True Mounted 2/2"},
		{name: "no agents", want: "False NoNodes 0/0"},
		{name: "half is no outage", nodes: nodesWith(up, out), want: "False ServerUnreachable 1/2"},
		{name: "the stages of an outage add up", nodes: nodesWith(up, out, snapshot.Recovering), want: "False Outage 1/3"},
		{name: "nodes that fail otherwise do not hide it", nodes: nodesWith(out, snapshot.Mounting, snapshot.Mounting), want: "False Outage 0/3"},
		{name: "it lasts while many are out", change: wasOut, nodes: nodesWith(up, up, out), want: "False Outage 2/3"},
		{name: "it ends when few are", change: wasOut, nodes: nodesWith(up, up, up, out), want: "False ServerUnreachable 3/4"},
		{name: "idle nodes are not wanted", nodes: nodesWith(snapshot.Idle, up), want: "True Mounted 1/1"},
		{name: "all idle", nodes: nodesWith(snapshot.Idle), want: "True Idle 0/0"},
		{name: "maintenance is no outage", change: func(fs *v1.LustreFileSystem) { fs.Spec.Maintenance = true }, nodes: nodesWith(out), want: "False Maintenance 0/1"},
		{name: "invalid", change: func(fs *v1.LustreFileSystem) { fs.Spec.MountRoot = "/etc" }, nodes: nodesWith(up), want: "False InvalidConfig 1/1"},
		{name: "not yet seen", change: func(fs *v1.LustreFileSystem) { fs.Name = "new" }, nodes: nodesWith(up), want: "False NotReported 0/1"},
		{name: "selects no node", change: func(fs *v1.LustreFileSystem) {
			fs.Spec.NodeSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"pool": "cpu"}}
		}, nodes: nodesWith(up), want: "False NoNodes 0/0"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			fs := scratch()
			if tt.change != nil {
				tt.change(fs)
			}
			s := StatusOf(fs, tt.nodes, metav1.Now())
			if got := fmt.Sprintf("%s %s %d/%d", s.Conditions[0].Status, s.Conditions[0].Reason, s.NodesReady, s.NodesWanted); got != tt.want {
				t.Errorf("status %s; want %s", got, tt.want)
			}
		})
	}
}

func TestADeletionBlamesNodesOnlyOnceTheVolumesHaveGone(t *testing.T) {
	fs := scratch()
	fs.DeletionTimestamp = new(metav1.Now())
	fs.Finalizers = []string{v1.FinalizerVolumes, Finalizer}
	message := StatusOf(fs, nodesWith(snapshot.Mounted), metav1.Now()).Conditions[0].Message
	if !strings.Contains(message, "pods or claims") || strings.Contains(message, AnnotationSkipNodes) {
		t.Errorf("the status says %q; want the pods or claims, and no advice to skip nodes", message)
	}
}

func TestTheStatusStaysUnder2KiB(t *testing.T) {
	nodes := nodesWith(slices.Repeat([]snapshot.Reason{
		snapshot.ServerUnreachable, snapshot.ConnectionRefused, snapshot.TargetsUnavailable, snapshot.Recovering, snapshot.Unresponsive,
		snapshot.SubdirectoryNotFound, snapshot.VersionIncompatible, snapshot.FileSystemNotFound,
	}, 100)...)
	for _, deleted := range []*metav1.Time{nil, new(metav1.Now())} {
		fs := scratch()
		fs.DeletionTimestamp = deleted
		text, err := json.Marshal(StatusOf(fs, nodes, metav1.Now()))
		// The rest is room for what the FSx part writes.
		if err != nil || len(text) > 1400 || deleted != nil && !strings.Contains(string(text), AnnotationSkipNodes) {
			t.Errorf("%d bytes, %v: %s", len(text), err, text)
		}
	}
}

func TestAReportOfAnEarlierBootCountsForNothing(t *testing.T) {
	object := nodeWith("a", snapshot.Mounted)
	object.Status.NodeInfo.BootID = "later"
	if node := NodeOf(object); node.Ready || node.StateOf("scratch").Reason != NodeRebooted {
		t.Errorf("got %+v; want NodeRebooted", node)
	}
}
