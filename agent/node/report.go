package node

import (
	"cmp"
	"slices"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/mount"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const (
	// settleLimit is how long a restarted agent may take to check what it found before it reports regardless.
	settleLimit = 60 * time.Second
	// statusPeriod is how old the counts in the status file may get. News is written at once.
	statusPeriod = 10 * time.Second
	// podsPeriod gathers the pods of a job that starts into one write.
	podsPeriod = time.Second
	keptEvents = 64
)

// report is what the loop remembers between snapshots.
type report struct {
	configProblems []string
	events         []snapshot.Event
	sequence       uint64
	// decided means that every stage and mount has a verdict that is not "wait and see".
	decided  bool
	settled  bool
	settleBy time.Time
	last     *snapshot.Node
	// toldAt is when the subscribers and the status file last got a snapshot.
	toldAt      time.Time
	podsChanged bool
}

func (l *loop) event(warning bool, reason snapshot.Reason, fileSystem, message string) {
	r := &l.report
	r.sequence++
	// Snapshots share the list, so it is never changed in place.
	r.events = append(slices.Clone(r.events[max(len(r.events)-keptEvents+1, 0):]),
		snapshot.Event{Seq: r.sequence, Time: l.now, Warning: warning, Reason: reason, FileSystem: fileSystem, Message: message})
}

func (l *loop) publish() {
	o, facts := l.agent.options, l.host.Facts
	node := &snapshot.Node{
		Name: o.Name, Time: l.now, BootID: facts.BootID, Kernel: facts.Kernel, AgentVersion: o.Version,
		Simulated: l.host.Simulated, ObserveOnly: l.readOnly,
		Modules: l.stack.result.Modules, LNet: l.network.status.LNet,
		FileSystems: []snapshot.FileSystem{}, Foreign: []snapshot.FileSystem{},
		Problems: l.problems(), Tunables: orEmpty(l.tuning.report), StuckChildren: l.host.Stuck(),
		BlockedTasks: l.tasks.waits.Blocked(), Events: orEmpty(l.report.events),
	}
	node.LNet.Verdict, node.LNet.Interfaces, node.LNet.Routes = l.lnetVerdict(), orEmpty(node.LNet.Interfaces), orEmpty(node.LNet.Routes)
	if node.Modules.Reason == "" {
		node.Modules.Verdict = health.Fault(snapshot.WaitingForModules, "the modules have not been looked at yet", "")
	}
	var published publication
	if l.accepted == nil {
		node.Mounts = health.Fault(snapshot.WaitingForConfig, "no configuration has been read yet", "check that the API server or the --config file can be read")
	} else {
		l.describeMounts(node)
		published.resources = l.accepted.FileSystems
	}
	node.Ready = node.Modules.Ready && node.LNet.Ready && node.Mounts.Ready
	l.settle(node)
	l.stamp(node)
	r := &l.report
	tell := r.last == nil || !node.SaysSameAs(r.last) || l.now.Sub(r.toldAt) >= statusPeriod ||
		r.podsChanged && l.due(r.toldAt.Add(podsPeriod))
	r.last, published.node = node, node
	if tell {
		r.toldAt, r.podsChanged = l.now, false
		l.writeStatus(node)
	}
	if l.agent.published.Store(&published); tell {
		l.agent.notify()
	}
}

func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

func (l *loop) problems() []string {
	problems := slices.Clone(l.report.configProblems)
	for _, err := range []error{l.store.Lasting.Problem(), l.store.Boot.Problem(), l.tableErr} {
		if err != nil {
			problems = append(problems, err.Error())
		}
	}
	return orEmpty(problems)
}

// settle holds the report back while an agent that restarted checks what it found. After a boot there is nothing to wait for.
func (l *loop) settle(node *snapshot.Node) {
	r, loaded := &l.report, l.stack.result
	pulling := loaded.Reason == snapshot.WaitingForModules && !l.stack.wanted.CheckOnly && !l.readOnly && !l.tearingDown && l.stack.startFault.Reason == ""
	r.decided = l.accepted != nil && loaded.Reason != "" && !pulling && !l.drain.active &&
		(!l.stack.networkUp || l.network.status.Reason != "" && !l.network.stale && l.serversAsked()) &&
		!slices.ContainsFunc(l.sortedMounts(), func(m *attachment) bool { return m.verdict.Reason == snapshot.Mounting || m.unmounting })
	if r.last == nil {
		r.settled = !l.store.Restarted && !slices.ContainsFunc(l.table, mount.Entry.IsLustre)
	}
	if r.settleBy.IsZero() && l.accepted != nil {
		r.settleBy = l.now.Add(settleLimit)
	}
	r.settled = r.settled || r.decided || l.accepted != nil && l.due(r.settleBy)
	node.Settled = r.settled
}

// stamp dates each verdict from its last change, and logs the changes.
func (l *loop) stamp(node *snapshot.Node) {
	last := cmp.Or(l.report.last, &snapshot.Node{})
	date := func(stage string, verdict *snapshot.Verdict, before snapshot.Verdict) {
		if verdict.Since = before.Since; verdict.Ready != before.Ready || verdict.Reason != before.Reason {
			verdict.Since = l.now
			l.log.Info(string(verdict.Reason), "stage", stage, "ready", verdict.Ready, "message", verdict.Message)
		}
	}
	dateAll := func(now, before []snapshot.FileSystem) {
		earlier := &snapshot.Node{FileSystems: before}
		for i := range now {
			date(now[i].Name, &now[i].Verdict, cmp.Or(earlier.FileSystem(now[i].Name), &snapshot.FileSystem{}).Verdict)
		}
	}
	date("modules", &node.Modules.Verdict, last.Modules.Verdict)
	date("lnet", &node.LNet.Verdict, last.LNet.Verdict)
	date("mounts", &node.Mounts, last.Mounts)
	dateAll(node.FileSystems, last.FileSystems)
	dateAll(node.Foreign, last.Foreign)
}

func (l *loop) writeStatus(node *snapshot.Node) {
	if l.readOnly || l.once {
		return
	}
	l.store.Lasting.Retry()
	l.store.Boot.Retry()
	if err := l.agent.options.Dirs.WriteStatus(node); err != nil {
		l.log.Debug("the status file cannot be written", "cause", err)
	}
}
