package node

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/host"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/mount"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

const (
	// longestSleep bounds the time between two turns of the loop.
	longestSleep = 5 * time.Second
	// tablePeriod is a safety net: changes to the mount table come as events.
	tablePeriod = time.Minute
	// tableQuiet gathers those events, since each pod brings several and a busy node's table is long.
	tableQuiet = 200 * time.Millisecond
	// configPatience is how long after a boot the stored configuration waits for a newer one.
	configPatience = 3 * time.Second
	// maxServerSettings bounds what servers can make the agent remember.
	maxServerSettings = 1024
)

// loop is the agent's state. Only the goroutine in run touches it.
type loop struct {
	agent    *Agent
	ctx      context.Context // the life of the loop and of all its jobs
	host     Host
	log      *slog.Logger
	store    state.Store
	readOnly bool
	// once is set when the loop ends as soon as it has converged.
	once        bool
	tearingDown bool

	started, now, wakeAt time.Time
	jobs                 sync.WaitGroup
	// unfinished counts the jobs that convergence waits for.
	unfinished int

	// accepted is nil until there is a configuration.
	accepted *plan.Accepted
	uses     []Use
	crowds   map[string]plan.Crowd

	table      mount.Table
	tableErr   error
	tableRead  time.Time
	tableStale bool

	stack    stack
	network  network
	drain    drain
	mounts   map[string]*attachment
	releases map[string]*job
	servers  map[nid.NID]*server
	prober   prober
	tuning   tuning
	runtime  containerRuntime
	shutdown job
	tasks    tasks
	notices  notices
	report   report
}

func newLoop(ctx context.Context, a *Agent) (*loop, error) {
	o := a.options
	l := &loop{
		agent: a, ctx: ctx, host: o.Host, log: o.Log, readOnly: o.ObserveOnly, started: time.Now(),
		store:  o.Dirs.Open(o.Host.Facts.BootID, o.ObserveOnly),
		mounts: map[string]*attachment{}, releases: map[string]*job{}, servers: map[nid.NID]*server{},
	}
	for _, id := range l.store.Boot.Get().LostServers {
		l.server(id).Lost = true
	}
	return l, l.host.Watch(ctx, host.Watcher{
		Mounts: func() { a.tell(func(n *news) { n.mounts = true }) },
		Links:  func() { a.tell(func(n *news) { n.links = true }) },
		ServerSetting: func(name, value string) {
			a.tell(func(n *news) {
				if n.settings == nil {
					n.settings = map[string]string{}
				}
				n.settings[name] = value
			})
		},
	})
}

func (l *loop) run(done func() bool) error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		l.turn()
		if done() {
			return nil
		}
		timer.Reset(time.Until(l.wakeAt))
		select {
		case <-l.ctx.Done():
			return l.ctx.Err()
		case <-l.agent.wake:
		case <-timer.C:
		}
	}
}

func (l *loop) converge() error {
	l.once = true
	return l.run(func() bool { return l.unfinished == 0 && l.report.decided && l.wakeAt.After(l.now) })
}

func (l *loop) turn() {
	now := time.Now()
	l.now, l.wakeAt = now, now.Add(longestSleep)
	l.agent.stepped.Store(&now)

	l.absorb(l.agent.takeNews())
	l.readTable()
	if l.accepted != nil {
		l.matchMounts()
		l.tendStack()
		l.tendNetwork()
		l.tendDrain()
		l.judgeServers()
		l.askRuntime()
		for _, m := range l.sortedMounts() {
			l.tendMount(m)
		}
		l.passNotices()
		l.boundShutdown()
		l.releaseGuards()
		l.tendTuning(&l.tuning, nil)
		l.probe()
		l.scanTasks()
	}
	l.publish()
}

func (l *loop) absorb(n news) {
	for _, apply := range n.results {
		apply()
	}
	if n.uses != nil {
		l.uses, l.report.podsChanged = *n.uses, true
	}
	if n.crowds != nil {
		l.crowds = n.crowds
	}
	if n.runtimeRelabels != nil {
		l.runtime.ask = n.runtimeRelabels
	}
	l.tableStale = l.tableStale || n.mounts
	if n.links {
		l.network.stale = true
	}
	if len(n.settings) > 0 {
		l.keepServerSettings(n.settings)
	}
	stored := l.store.Lasting.Get().Config
	switch {
	case l.ctx.Err() != nil:
	case n.config != nil:
		l.accept(plan.Accept(l.now, stored, *n.config), stored == nil && n.config.Incomplete)
	case l.accepted != nil:
	case stored != nil && (l.once || l.store.Restarted || l.due(l.started.Add(configPatience))):
		l.accepted = &plan.Accepted{Config: *stored}
	case l.once:
		l.accepted = &plan.Accepted{}
	}
}

// accept makes a configuration the last good one. A first one that could not be read whole is used only if it says something.
func (l *loop) accept(accepted plan.Accepted, doubtful bool) {
	if !slices.Equal(accepted.Problems, l.report.configProblems) {
		for _, problem := range accepted.Problems {
			l.log.Error("configuration", "problem", problem)
		}
	}
	l.report.configProblems = accepted.Problems
	if doubtful && len(accepted.FileSystems) == 0 {
		return
	}
	if l.accepted = &accepted; accepted.ClientError == "" {
		l.saveConfig()
	}
}

func (l *loop) saveConfig() {
	l.store.Lasting.Update(func(lasting *state.Lasting) { lasting.Config = new(l.accepted.Config) })
}

// editResources changes the node's own copy of the file systems. Snapshots share the old list.
func (l *loop) editResources(edit func([]v1.LustreFileSystem) []v1.LustreFileSystem) {
	l.accepted.FileSystems = edit(slices.Clone(l.accepted.FileSystems))
	l.saveConfig()
}

func (l *loop) keepServerSettings(settings map[string]string) {
	maps.DeleteFunc(settings, func(name, value string) bool {
		if notice, isNotice := lustre.ParseNotice(name, value); isNotice {
			l.notices.waiting = append(l.notices.waiting, notice)
			return true
		}
		err := v1.CheckTunable(name, value)
		if err != nil {
			l.log.Warn("a setting from a server is not passed on", "name", name, "cause", err)
		}
		return err != nil
	})
	l.store.Boot.Update(func(boot *state.Boot) {
		if boot.ServerSettings == nil {
			boot.ServerSettings = map[string]string{}
		}
		if len(boot.ServerSettings) < maxServerSettings {
			maps.Copy(boot.ServerSettings, settings)
		}
	})
}

func (l *loop) readTable() {
	period := tablePeriod
	if l.tableStale {
		period = tableQuiet
	}
	if !l.due(l.tableRead.Add(period)) {
		return
	}
	table, err := l.host.Mounts.Table()
	if l.tableRead, l.tableStale, l.tableErr = l.now, false, nil; err != nil {
		// An unreadable table is no news.
		l.tableErr, l.tableRead = fmt.Errorf("read the mount table: %w", err), l.now.Add(time.Second-tablePeriod)
		return
	}
	l.table = table
}
