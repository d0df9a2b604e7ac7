package kube

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/config"
	"github.com/lustre-agent/lustre-agent/agent/plan"
)

// countPatience is how long a new file system waits for the controller to count its nodes.
const countPatience = 2 * time.Second

// fleetSize is the controller's count of the nodes that one outage can hit. It is 0 where no controller runs.
func fleetSize(fileSystems []*v1.LustreFileSystem) (size int) {
	for _, fs := range fileSystems {
		size = max(size, int(fs.Status.NodesWanted))
	}
	return size
}

// crowdsOf leaves out the small ones, so that a small fleet's counts never wake the agent.
func crowdsOf(fileSystems []*v1.LustreFileSystem) map[string]plan.Crowd {
	crowds := map[string]plan.Crowd{}
	for _, fs := range fileSystems {
		if crowd := plan.Crowd(fs.Status.NodesWanted - fs.Status.NodesReady); crowd > plan.SmallCrowd {
			crowds[fs.Name] = crowd
		}
	}
	return crowds
}

// awaitsCount reports whether a file system has just reached all the nodes of what may be a large fleet, uncounted.
// An agent that is starting has nothing delivered yet, and never waits.
func awaitsCount(delivered *config.Set, fileSystems []*v1.LustreFileSystem) bool {
	if delivered == nil || len(delivered.FileSystems) > 0 && fleetSize(fileSystems) <= plan.SmallCrowd {
		return false
	}
	return slices.ContainsFunc(fileSystems, func(fs *v1.LustreFileSystem) bool {
		known := slices.ContainsFunc(delivered.FileSystems, func(old v1.LustreFileSystem) bool { return old.Name == fs.Name })
		return !known && meta.FindStatusCondition(fs.Status.Conditions, v1.ConditionReady) == nil && fs.DeletionTimestamp == nil
	})
}
