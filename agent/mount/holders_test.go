package mount

import (
	"slices"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func TestALongListOfHoldersKeepsEveryPodAndTheHost(t *testing.T) {
	crowd := slices.Repeat([]snapshot.Task{{PodUID: "a"}}, maxHolders)
	rest := []snapshot.Task{{PID: 1, PodUID: "a"}, {PID: 2, PodUID: "b"}, {PID: 3}, {PID: 4, PodUID: "b"}, {PID: 5}}
	got := capHolders(slices.Concat(crowd, rest))
	want := slices.Concat(crowd, rest[1:3])
	if !slices.Equal(got, want) {
		t.Errorf("past the cap: %+v; want %+v", got[maxHolders:], want[maxHolders:])
	}
}
