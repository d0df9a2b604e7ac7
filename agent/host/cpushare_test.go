package host

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const (
	systemdPod = "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod0f3c1a2b_1111_2222_3333_444455556666.slice"
	plainPod   = "/kubepods/burstable/pod0f3c1a2b-1111-2222-3333-444455556666"
)

func TestOnlyTheOwnPodsShareIsRaised(t *testing.T) {
	for _, tt := range []struct{ name, groups, file, before, want string }{
		{"the systemd driver", "0::" + systemdPod + "/cri-containerd-ab.scope", systemdPod + "/cpu.weight", "1", "10"},
		{"crun's extra level", "0::" + systemdPod + "/crio-ab.scope/container", systemdPod + "/cpu.weight", "1", "10"},
		{"the cgroupfs driver", "0::" + plainPod + "/ab", plainPod + "/cpu.weight", "1", "10"},
		{"a larger request stays", "0::" + plainPod + "/ab", plainPod + "/cpu.weight", "39", "39"},
		{
			"version 1", "5:cpuset:" + plainPod + "/ab\n4:cpu,cpuacct:" + plainPod + "/ab\n0::" + plainPod + "/ab",
			"/cpu" + plainPod + "/cpu.shares", "10", "256",
		},
		{"the class is not the agent's", "0::" + plainPod + "/ab", "/kubepods/burstable/cpu.weight", "1", "1"},
		{"a unit is left alone", "0::/system.slice/lustre-agent.service", "/system.slice/lustre-agent.service/cpu.weight", "1", "1"},
		{"a private view", "0::/", "/cpu.weight", "1", "1"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			view := View{Root: t.TempDir()}
			file := view.Root + cgroupDir + tt.file
			if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(file, []byte(tt.before+"\n"), 0o600); err != nil {
				t.Fatal(err)
			}
			raised, err := view.raiseCPUShare(tt.groups)
			if got := readText(file); got != tt.want || err != nil || raised != (tt.before != tt.want) {
				t.Errorf("%s holds %s (raised: %t, %v); want %s", tt.file, got, raised, err, tt.want)
			}
		})
	}
}

func TestPodGroupIsAPodAboveTheContainer(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOf(rapid.SampledFrom([]string{"/..", "/a", "/", plainPod, systemdPod})).Draw(t, "names")
		path := strings.Join(names, "")
		pod := podGroup(path)
		if pod != "" && (!strings.HasPrefix(path, pod) || PodUID(filepath.Base(pod)) == "" || strings.Contains(pod, "..")) {
			t.Fatalf("podGroup(%q) = %q", path, pod)
		}
	})
}
