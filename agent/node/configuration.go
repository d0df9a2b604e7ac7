package node

import (
	"log/slog"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/config"
	"github.com/lustre-agent/lustre-agent/agent/host"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/internal/ledger"
	"github.com/lustre-agent/lustre-agent/agent/internal/revision"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/modules"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

// configPatience is how long after a boot the stored configuration waits for a newer one.
const configPatience = 3 * time.Second

// configuration is what the node works to.
type configuration struct {
	ledger  *ledger.Ledger
	facts   host.Facts
	log     *slog.Logger
	started time.Time

	// accepted is nil until there is a configuration.
	accepted *plan.Accepted
	problems []string
	// version counts the changes, so that what is worked out from the configuration is worked out once.
	version int

	modules  modules.Wanted
	revision string
	lnet     plan.LNetSettings
	tunables []plan.Tunable
}

// take accepts a new configuration or, while there is none, the stored one.
func (c *configuration) take(clock decide.Clock, set *config.Set) (out decide.Decision) {
	stored, patientUntil := c.ledger.Config(), c.started.Add(configPatience)
	switch {
	case set != nil:
		accepted := plan.Accept(clock.Now, stored, *set)
		c.noteProblems(accepted.Problems)
		// A first one that could not be read whole is used only if it says something.
		if stored != nil || !set.Incomplete || len(accepted.FileSystems) > 0 {
			c.use(accepted)
		}
	case c.accepted != nil:
	case stored != nil && (clock.Once || c.ledger.Restarted || clock.Due(patientUntil)):
		c.use(plan.Accepted{Config: *stored})
	case stored != nil:
		out.WakeBy(patientUntil)
	case clock.Once:
		c.use(plan.Accepted{})
	}
	return out
}

func (c *configuration) noteProblems(problems []string) {
	if !slices.Equal(problems, c.problems) {
		for _, problem := range problems {
			c.log.Error("configuration", "problem", problem)
		}
	}
	c.problems = problems
}

// use makes a configuration the last good one.
func (c *configuration) use(accepted plan.Accepted) {
	c.accepted = &accepted
	c.version++
	c.modules = plan.Modules(accepted.Config, c.facts)
	c.revision = revision.OfModules(accepted.Client.Spec)
	c.lnet = plan.ParseLNet(accepted.Client.Spec.LNet)
	c.tunables = c.tunablesOf(nil)
	if accepted.ClientError == "" {
		c.ledger.SetConfig(accepted.Config)
	}
}

// tunablesOf returns a file system's tunables or, with none, the node's.
func (c *configuration) tunablesOf(resource *v1.LustreFileSystem) []plan.Tunable {
	return plan.OrderedTunables(plan.PushedOf(c.ledger.Boot.Get()), c.accepted.Client.Spec, c.facts, resource)
}

// editResources changes the node's own copy of the file systems. Snapshots share the old list.
func (c *configuration) editResources(edit func([]v1.LustreFileSystem) []v1.LustreFileSystem) {
	accepted := *c.accepted
	accepted.FileSystems = edit(slices.Clone(accepted.FileSystems))
	c.use(accepted)
}

// drop forgets a deleted file system that has left the node.
func (c *configuration) drop(name string) {
	c.editResources(func(list []v1.LustreFileSystem) []v1.LustreFileSystem {
		return slices.DeleteFunc(list, func(fs v1.LustreFileSystem) bool { return fs.Name == name })
	})
}

// markMounted notes that a resource's name has worked, after which an edit may not change it.
func (c *configuration) markMounted(name string) {
	c.editResources(func(list []v1.LustreFileSystem) []v1.LustreFileSystem {
		for i := range list {
			if list[i].Name == name {
				list[i] = *list[i].DeepCopy()
				metav1.SetMetaDataAnnotation(&list[i].ObjectMeta, plan.MountedMark, "")
			}
		}
		return list
	})
}

// takeServerSettings keeps the tunables that servers have pushed, and returns the notices that came the same way.
func (c *configuration) takeServerSettings(received []state.Pushed) (notices []lustre.Notice) {
	var settings []state.Pushed
	for _, pushed := range received {
		if notice, isNotice := lustre.ParseNotice(pushed.Name, pushed.Value); isNotice {
			notices = append(notices, notice)
		} else if err := plan.CheckPushed(pushed.Name, pushed.Value); err != nil {
			c.log.Warn("a setting from a server is not passed on", "name", pushed.Name, "cause", err)
		} else {
			settings = append(settings, pushed)
		}
	}
	if len(settings) == 0 {
		return notices
	}
	c.ledger.Boot.Update(func(boot *state.Boot) { *boot = plan.WithPushed(*boot, settings) })
	if c.accepted != nil {
		c.use(*c.accepted)
	}
	return notices
}
