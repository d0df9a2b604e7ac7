package report

import (
	"cmp"
	"slices"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// maxName fits a namespace and a pod's name of ordinary length.
const maxName = 128

// Progress says how far a node has come with a file system's spec.
type Progress struct {
	// Revision is a digest of the spec that the node works to. Updated means that new pods get what that spec says.
	Revision string `json:"revision,omitempty"`
	Updated  bool   `json:"updated,omitempty"`
	// Connected means that the node has the file system mounted, or has not yet wholly let go of it.
	Connected    bool          `json:"connected,omitempty"`
	FailedChange *FailedChange `json:"failedChange,omitempty"`
	// Holders are the first of those that an unmount waits for, and MoreHolders counts the rest.
	Holders     []Holder `json:"holders,omitempty"`
	MoreHolders int      `json:"moreHolders,omitempty"`
}

// FailedChange says why the mount for an edit does not work. Only a node's first few have more than the reason.
type FailedChange struct {
	Reason  snapshot.Reason `json:"reason"`
	Message string          `json:"message,omitempty"`
	Next    string          `json:"next,omitempty"`
}

// Holder is a user of a mount. The node fills in one field: the first that it knows.
type Holder struct {
	// Pod is "namespace/name". A node knows only the UID of a pod that has no volume of ours.
	Pod     string `json:"pod,omitempty"`
	PodUID  string `json:"podUid,omitempty"`
	Process string `json:"process,omitempty"`
}

// KeepsOldMount says whether a mount of an earlier spec waits for its users to end.
func (f FileSystem) KeepsOldMount() bool { return slices.Contains(f.Degraded, snapshot.RemountPending) }

func progressOf(fs *snapshot.FileSystem) Progress {
	p := Progress{Revision: fs.Revision, Updated: fs.Updated, Connected: fs.Connected}
	if fs.FailedChange != nil {
		p.FailedChange = &FailedChange{Reason: fs.FailedChange.Reason}
	}
	return p
}

func (p *Progress) explainChange(fs *snapshot.FileSystem) {
	if failed := fs.FailedChange; failed != nil {
		p.FailedChange.Message = Clip(failed.Message, maxText)
		p.FailedChange.Next = Clip(failed.Next, maxText)
	}
	p.Holders, p.MoreHolders = listHolders(fs.Holders)
}

// listHolders returns as many holders as a report has room for, and counts the rest.
func listHolders(tasks []snapshot.Task) (listed []Holder, more int) {
	holders := holdersOf(tasks)
	listed = first(holders, maxListed)
	return listed, len(holders) - len(listed)
}

// holdersOf names each pod and each of the host's programs once, pods first.
// It leaves out process IDs, which would make each report differ from the last.
func holdersOf(tasks []snapshot.Task) []Holder {
	var holders []Holder
	for _, task := range tasks {
		switch {
		case task.Pod != "":
			holders = append(holders, Holder{Pod: Clip(task.Pod, maxName)})
		case task.PodUID != "":
			holders = append(holders, Holder{PodUID: Clip(task.PodUID, maxName)})
		default:
			holders = append(holders, Holder{Process: Clip(task.Command, maxName)})
		}
	}
	slices.SortFunc(holders, func(a, b Holder) int {
		return cmp.Or(cmp.Compare(a.Process, b.Process), cmp.Compare(a.PodUID, b.PodUID), cmp.Compare(a.Pod, b.Pod))
	})
	return slices.Compact(holders)
}
