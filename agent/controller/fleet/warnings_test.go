package fleet

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
)

func TestWhichStatusesAreNews(t *testing.T) {
	status := func(reason string, nodesReady int32, generation int64) v1.FileSystemStatus {
		ready := metav1.Condition{Type: v1.ConditionReady, Status: metav1.ConditionFalse, Reason: reason, ObservedGeneration: generation}
		return v1.FileSystemStatus{NodesReady: nodesReady, Conditions: []metav1.Condition{ready}}
	}
	for _, tt := range []struct {
		name        string
		before, now v1.FileSystemStatus
		want        string
	}{
		{name: "a new one is being mounted", now: status("Mounting", 0, 1)},
		{name: "it fails everywhere", before: status("Mounting", 0, 1), now: status("OptionRejected", 0, 1), want: "OptionRejected"},
		{name: "it goes on failing", before: status("OptionRejected", 0, 1), now: status("OptionRejected", 0, 1)},
		{name: "the correction fails too", before: status("OptionRejected", 0, 1), now: status("OptionRejected", 0, 2), want: "OptionRejected"},
		{name: "it works on some nodes", now: status("OptionRejected", 1, 1)},
		{name: "a new one selects no node", now: status("NoNodes", 0, 1), want: "NoNodes"},
		{name: "an edit selects no node", before: status("Mounted", 2, 1), now: status("NoNodes", 0, 2), want: "NoNodes"},
		{name: "its pool is scaled to zero", before: status("Mounted", 2, 1), now: status("NoNodes", 0, 1)},
	} {
		t.Run(tt.name, func(t *testing.T) {
			if got := readinessWarning(tt.before, tt.now, true).Reason; got != tt.want {
				t.Errorf("the event is %q; want %q", got, tt.want)
			}
		})
	}
}
