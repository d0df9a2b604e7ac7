package fleet

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/kube/report"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const (
	// Finalizer holds a deleted file system until no node has its label.
	Finalizer = v1.Group + "/nodes"
	// AnnotationSkipNodes, set to "true" on a file system, lets its deletion go on without the nodes.
	AnnotationSkipNodes = v1.Group + "/skip-nodes"
)

// Reasons that only a file system's Ready condition has.
const (
	// Outage means that most nodes have lost the servers.
	Outage   snapshot.Reason = "Outage"
	NoNodes  snapshot.Reason = "NoNodes"
	Deleting snapshot.Reason = "Deleting"
)

// Every node watches the status, so it is bounded.
const (
	maxReasons = 5
	maxMessage = 600
)

// StatusOf returns what a file system's status should be. What other parts wrote there is kept.
func StatusOf(fs *v1.LustreFileSystem, nodes []Node, now metav1.Time) v1.FileSystemStatus {
	tally := TallyOf(fs, nodes)
	status := *fs.Status.DeepCopy()
	status.NodesWanted, status.NodesReady, status.Reasons = int32(tally.Wanted), int32(tally.Ready), nil
	for _, failure := range tally.Failures[:min(len(tally.Failures), maxReasons)] {
		status.Reasons = append(status.Reasons, v1.ReasonCount{Reason: string(failure.Reason), Nodes: int32(len(failure.Nodes))})
	}
	state := Readiness(fs, tally, nodes)
	ready := metav1.Condition{
		Type: v1.ConditionReady, Status: metav1.ConditionFalse, Reason: string(state.Reason),
		Message: report.Clip(state.Message, maxMessage), ObservedGeneration: fs.Generation, LastTransitionTime: now,
	}
	if state.Ready {
		ready.Status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&status.Conditions, ready)

	if warning := autoscalingWarning(fs, nodes); warning != nil {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: conditionAutoscalable, Status: metav1.ConditionFalse, Reason: string(warning.Reason),
			Message: warning.Message + report.NextStep + warning.Next, ObservedGeneration: fs.Generation, LastTransitionTime: now,
		})
	} else {
		meta.RemoveStatusCondition(&status.Conditions, conditionAutoscalable)
	}
	return status
}

// Readiness judges a file system as a whole. It is ready when it is so on every node that wants it.
func Readiness(fs *v1.LustreFileSystem, tally Tally, nodes []Node) State {
	if fs.DeletionTimestamp != nil {
		return deletion(fs, nodes)
	}
	if err := fs.Validate(); err != nil {
		return State{Reason: snapshot.InvalidConfig, Message: err.Error()}
	}
	if _, err := fs.MountSource(); errors.Is(err, v1.ErrSourcePending) {
		return State{Reason: snapshot.WaitingForSource, Message: err.Error()}
	}
	count := fmt.Sprintf("ready on %d of %s", tally.Ready, CountNodes(tally.Wanted))
	out, commonest := tally.outage()
	// An outage ends at a lower share than it starts at, so that one whose nodes return slowly is not announced twice.
	isOut := 2*out > out+tally.Ready || IsOut(fs.Status) && 4*out > out+tally.Ready
	switch {
	case fs.Spec.Maintenance:
		return State{Reason: snapshot.Maintenance, Message: "spec.maintenance is set, so it takes no new pods"}
	case isOut:
		return State{Reason: Outage, Message: fmt.Sprintf("%s; the servers fail %s: %s", count, CountNodes(out), commonest.describe())}
	case len(tally.Failures) > 0:
		return State{Reason: tally.Failures[0].Reason, Message: count + "; " + tally.Failures[0].describe()}
	case tally.Wanted == 0 && tally.Idle > 0:
		return State{Ready: true, Reason: snapshot.Idle, Message: fmt.Sprintf("no pod uses it; %s can mount it on demand", CountNodes(tally.Idle))}
	case tally.Wanted == 0:
		return State{Reason: NoNodes, Message: "no node both runs the agent and matches spec.nodeSelector"}
	case tally.Degraded > 0:
		count += fmt.Sprintf(", degraded on %d", tally.Degraded)
	}
	return State{Ready: true, Reason: snapshot.Mounted, Message: count}
}

// IsOut says whether a status shows an [Outage].
func IsOut(status v1.FileSystemStatus) bool {
	ready := meta.FindStatusCondition(status.Conditions, v1.ConditionReady)
	return ready != nil && ready.Reason == string(Outage)
}

func (f Failure) describe() string {
	text := fmt.Sprintf("%s on %s", f.Reason, Some(f.Nodes, 3))
	if f.Message != "" {
		text += " (" + f.Message + ")"
	}
	return text
}

func deletion(fs *v1.LustreFileSystem, nodes []Node) State {
	if slices.Contains(fs.Finalizers, v1.FinalizerVolumes) {
		// The nodes keep it mounted until then.
		return State{Reason: Deleting, Message: "waiting for its pods or claims; its events name them"}
	}
	holders := Holders(fs, nodes)
	if len(holders) == 0 {
		return State{Reason: Deleting, Message: "no node holds up the deletion"}
	}
	return State{Reason: Deleting, Message: fmt.Sprintf("waiting for %s to unmount it: %s; to go on without them, annotate it with %s=true",
		CountNodes(len(holders)), report.Clip(Some(holders, 8), maxMessage/2), AnnotationSkipNodes)}
}

// Holders returns the nodes that a file system's deletion waits for.
func Holders(fs *v1.LustreFileSystem, nodes []Node) []string {
	if fs.Annotations[AnnotationSkipNodes] == "true" {
		return nil
	}
	var names []string
	label := v1.FileSystemLabel(fs.Name)
	for i := range nodes {
		if _, found := nodes[i].object.Labels[label]; found {
			names = append(names, nodes[i].Name)
		}
	}
	return names
}
