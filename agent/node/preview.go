package node

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lustre-agent/lustre-agent/agent/modules"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// preview lists what converging would do, from what an observing loop has found. A step that is known to fail has its error.
func (l *loop) preview() ([]Step, error) {
	steps := []Step{}
	add := func(stage, action, failure string) {
		steps = append(steps, Step{Stage: stage, Action: action, Error: failure})
	}

	switch planned := l.host.Modules.Plan(l.ctx, l.stack.wanted, modules.Client); {
	case !planned.Ready:
		add("modules", "load the modules", planned.Message)
	case len(planned.Loaded) > 0:
		add("modules", "load "+strings.Join(planned.Loaded, " "), "")
	}

	in := l.lnetInput()
	var err error
	if in.State, err = l.host.Network.Observe(l.ctx, in.Destinations()); err != nil {
		return nil, err
	}
	if in.Owned = l.store.Boot.Get().LNet; !in.State.Started {
		add("lnet", "start LNet", "")
	}
	changes := plan.LNet(in)
	for _, action := range describeChanges(changes) {
		add("lnet", action, "")
	}
	in.State = plan.PreviewLNet(in.State, changes)
	if status := plan.JudgeLNet(in); !status.Ready {
		add("lnet", "reach the servers", status.Message)
	}

	for _, m := range l.sortedMounts() {
		for _, step := range previewMount(m) {
			add(m.name, step.Action, step.Error)
		}
	}
	for _, tunable := range l.tuning.report {
		if tunable.State == snapshot.TunableDiffers {
			add("node", "set "+tunable.Name, "")
		}
	}
	return steps, nil
}

func describeChanges(changes plan.LNetChanges) []string {
	var actions []string
	for _, route := range changes.DeleteRoutes {
		actions = append(actions, "remove "+describeRoute(route))
	}
	for _, ni := range changes.DeleteInterfaces {
		actions = append(actions, fmt.Sprintf("remove %s on %s", ni.NID, ni.Link))
	}
	for _, route := range changes.AddSourceRoutes {
		actions = append(actions, describeSourceRoute(route))
	}
	for _, ni := range changes.AddInterfaces {
		actions = append(actions, describeAddition(ni))
	}
	for _, route := range changes.AddRoutes {
		actions = append(actions, "add "+describeRoute(route))
	}
	return actions
}

func previewMount(m *attachment) []Step {
	var steps []Step
	mounted := m.presence != plan.Absent
	if mounted && m.record.Owned && (!m.wanted || plan.Change(m.record, m.asked, m.place.Path) != "") {
		steps, mounted = append(steps, Step{Action: "unmount " + m.record.Path + " once it is unused"}), false
	}
	if mounted || !m.wanted {
		for _, tunable := range m.watch.tuning.report {
			if tunable.State == snapshot.TunableDiffers {
				steps = append(steps, Step{Action: "set " + tunable.Name})
			}
		}
		return steps
	}
	if m.presence == plan.Absent && m.place.Path != "" && !m.place.Immutable {
		steps = append(steps, Step{Action: describeGuard(m.place.Path)})
	}
	step := Step{Action: describeMount(m.asked.Source.String(), m.asked.Root)}
	if m.presence == plan.Absent && !slices.Contains([]snapshot.Reason{snapshot.NotMounted, snapshot.LNetNotReady}, m.verdict.Reason) {
		step.Error = m.verdict.Message
	}
	return append(steps, step)
}
