package fleet

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func TestExplain(t *testing.T) {
	up, down, bare := nodeWith("up", snapshot.Mounted), nodeWith("down", snapshot.Recovering), &corev1.Node{}
	tainted := down.DeepCopy()
	tainted.Spec.Taints = []corev1.Taint{{Key: v1.TaintNotReady, Effect: corev1.TaintEffectNoSchedule}}
	autoscaled := up.DeepCopy()
	autoscaled.Spec.Taints = []corev1.Taint{{Key: "startup-taint.cluster-autoscaler.kubernetes.io/lustre-agent", Effect: corev1.TaintEffectNoSchedule}}
	selects := func(key, value string) corev1.PodSpec {
		return corev1.PodSpec{NodeSelector: map[string]string{key: value}}
	}
	reads := func(path string) corev1.PodSpec {
		return corev1.PodSpec{NodeName: "any", Volumes: []corev1.Volume{{VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}}}}
	}
	for _, tt := range []struct {
		name  string
		spec  corev1.PodSpec
		nodes []*corev1.Node
		want  string
	}{
		{"no tie to Lustre", corev1.PodSpec{}, []*corev1.Node{down}, "true"},
		{"the start-up taint", corev1.PodSpec{}, []*corev1.Node{tainted}, "false node/:Recovering"},
		{"a toleration", corev1.PodSpec{Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}}, []*corev1.Node{tainted}, "true"},
		{"a toleration of the other start-up taint", corev1.PodSpec{Tolerations: []corev1.Toleration{{Key: v1.TaintNotReady, Operator: corev1.TolerationOpExists}}},
			[]*corev1.Node{autoscaled}, "false node/:Tainted"},
		{"the ready label", selects(v1.LabelReady, "true"), []*corev1.Node{bare, bare, down}, "false node/:Recovering node/:NoAgent"},
		{"a file system's label", selects(v1.FileSystemLabel("scratch"), "ready"), []*corev1.Node{down}, "false fileSystem/scratch:Recovering"},
		{"one node is enough", selects(v1.FileSystemLabel("scratch"), "ready"), []*corev1.Node{down, up}, "true node/:Schedulable"},
		{"a wrong value", selects(v1.FileSystemLabel("scratch"), "true"), []*corev1.Node{up}, "false node/:SelectorInvalid"},
		{"a misspelt label", selects(v1.FileSystemLabel("scrach"), "ready"), []*corev1.Node{up}, "false fileSystem/scrach:ResourceMissing node/:NotSelected"},
		{"another selector is to blame", selects("pool", "cpu"), []*corev1.Node{tainted}, "true"},
		{"a host path", reads("/mnt/lustre/scratch/a/"), []*corev1.Node{down}, "false node/any:Configured fileSystem/scratch:Recovering"},
		{"a host path beside it", reads("/mnt/lustre/scratch2"), []*corev1.Node{down}, "true"},
		{"a node without an agent", reads("/mnt/lustre/scratch"), []*corev1.Node{bare}, "false node/any:NoAgent"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			e := Explain(PodFacts{Pod: &corev1.Pod{Spec: tt.spec}, Nodes: tt.nodes, FileSystems: []*v1.LustreFileSystem{scratch()}})
			words := []string{fmt.Sprint(e.Ready)}
			for _, link := range e.Links {
				words = append(words, fmt.Sprintf("%s/%s:%s", link.Kind, link.Name, link.Reason))
			}
			if got := strings.Join(words, " "); got != tt.want {
				t.Errorf("got %s; want %s", got, tt.want)
			}
		})
	}
}
