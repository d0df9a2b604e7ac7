package doctor

import (
	"slices"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func TestEachHolderIsNamedOnce(t *testing.T) {
	fs := snapshot.FileSystem{Name: "scratch", Holders: []snapshot.Task{
		{Command: "bind at /var/lib/kubelet/pods/1/volumes/data", Pod: "team/writer", PodUID: "1"},
		{PID: 8, Command: "dd", Pod: "team/writer", PodUID: "1"},
		{PID: 7, Command: "tail"},
	}}
	var got []string
	for _, link := range Examine(&snapshot.Node{FileSystems: []snapshot.FileSystem{fs}}).Links {
		if link.Name == "holder" {
			got = append(got, link.Evidence)
		}
	}
	if want := []string{"pod team/writer", "tail (pid 7)"}; !slices.Equal(got, want) {
		t.Errorf("holders %q; want %q", got, want)
	}
}
