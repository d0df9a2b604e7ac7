package node_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/internal/changeover"
	"github.com/lustre-agent/lustre-agent/agent/sim"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const (
	// quietAfter is how long after a disturbance the node must have come to rest.
	quietAfter = 100 * time.Second
	// These bound the work between two disturbances. A loop that spins or a label that flaps passes them at once.
	turnsPerDisturbance, turnsPerSecond = 600, 40
	labelChangesPerDisturbance          = 6
)

// rules is what the random test remembers in order to check the agent.
type rules struct {
	// kept has, by file system, the superblock that must stay at mountRoot, since nothing has given cause to remove it.
	kept map[string]int
	// byHand marks the superblocks that someone else has unmounted.
	byHand map[int]bool
	// stranger is the superblock of someone else's mount, if there is one.
	stranger int
	// disowned is set once the records were damaged, after which the agent may leave mounts behind.
	disowned bool

	// cutSince says since when each server has been out of reach.
	cutSince map[string]time.Time
	// blockedAt says when something last stood in each file system's way.
	blockedAt map[string]time.Time
	// calmSince is the time of the last disturbance, and the counts are as they were then.
	calmSince    time.Time
	turnsBefore  uint64
	stepsBefore  int
	faultsActive time.Time
}

func newRules() rules {
	return rules{kept: map[string]int{}, byHand: map[int]bool{}, cutSince: map[string]time.Time{}, blockedAt: map[string]time.Time{}}
}

// complaints fails a test when the loop says that its machines do not agree.
type complaints struct {
	slog.Handler
	t *testing.T
}

func (c complaints) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelError || c.Handler.Enabled(ctx, level)
}

func (c complaints) Handle(ctx context.Context, record slog.Record) error {
	if strings.Contains(record.Message, "do not settle") {
		c.t.Error(record.Message)
	}
	return c.Handler.Handle(ctx, record)
}

func (c *chaos) noteDisturbance() {
	c.calmSince = time.Now()
	c.turnsBefore = c.turns.Load()
	c.stepsBefore = len(c.trace.all())
}

func (c *chaos) fail(format string, args ...any) {
	c.t.Fatalf("%s\n\n%s", fmt.Sprintf(format, args...), strings.Join(c.facts(), "\n"))
}

func (c *chaos) checkRules() {
	n := c.agent.Snapshot()
	var broken []string
	c.change(func(s *sim.State) {
		c.noteOutages(s)
		broken = slices.Concat(c.checkHarm(s), c.checkWork(n))
		for _, name := range chaosNames {
			if _, wanted := c.wanted[name]; wanted {
				broken = append(broken, c.checkFileSystem(s, n, name)...)
			}
		}
	})
	if len(broken) > 0 || c.t.Failed() {
		c.fail("%s", strings.Join(broken, "\n"))
	}
}

func (c *chaos) noteOutages(s *sim.State) {
	for _, server := range chaosServers {
		if s.Outages[server] == "" && !s.LinkDown {
			delete(c.cutSince, server)
		} else if c.cutSince[server].IsZero() {
			c.cutSince[server] = time.Now()
		}
	}
	for _, fault := range s.Faults {
		if fault != (sim.Fault{}) {
			c.faultsActive = time.Now()
		}
	}
}

// checkHarm looks for what the agent must never do. The simulated kernel would let it do each of these.
func (c *chaos) checkHarm(s *sim.State) (broken []string) {
	for _, m := range s.Detached {
		isItsBind := func(b sim.Bind) bool { return b.Superblock == m.SuperblockID() }
		switch {
		case c.byHand[m.SuperblockID()]:
		case slices.ContainsFunc(s.Binds, isItsBind):
			broken = append(broken, fmt.Sprintf("rule 1: superblock %d was unmounted under a pod", m.SuperblockID()))
		default:
			broken = append(broken, fmt.Sprintf("rule 1: superblock %d was unmounted with unwritten data", m.SuperblockID()))
		}
	}
	for name, superblock := range c.kept {
		if m := s.Mounts[root(name)]; m == nil || m.SuperblockID() != superblock {
			broken = append(broken, "rule 2 or 9: "+name+" was unmounted, though nothing that works was asked for in its place")
		}
	}
	extras := map[string]int{}
	for path := range s.Mounts {
		if path != strangerPath && !s.Directories[path] {
			broken = append(broken, "rule 5: the directory under "+path+" can be written")
		}
		if name, serial, isExtra := strings.Cut(path, "@"); isExtra {
			extras[name+strings.TrimLeft(serial, "0123456789")]++
		}
	}
	for name, count := range extras {
		if count > changeover.MaxExtraMounts {
			broken = append(broken, fmt.Sprintf("%s has %d extra mounts", name, count))
		}
	}
	if m := s.Mounts[strangerPath]; c.stranger != 0 && (m == nil || m.SuperblockID() != c.stranger || len(s.Interfaces) == 0) {
		broken = append(broken, "rule 6: someone else's mount, or its network, was undone")
	}
	return broken
}

// checkWork bounds how much the loop does. Calls that stick test that it goes on turning.
func (c *chaos) checkWork(n *snapshot.Node) (broken []string) {
	calm := time.Since(c.calmSince)
	if age := time.Since(n.Time); age > 6*time.Second {
		broken = append(broken, fmt.Sprintf("rule 3: the snapshot is %s old", age))
	}
	if turns := c.turns.Load() - c.turnsBefore; turns > turnsPerDisturbance+turnsPerSecond*uint64(calm.Seconds()) {
		broken = append(broken, fmt.Sprintf("the loop took %d turns in %s", turns, calm))
	}
	if changes := c.trace.labelChangesSince(c.stepsBefore); changes > labelChangesPerDisturbance {
		broken = append(broken, fmt.Sprintf("the ready label changed %d times after one disturbance", changes))
	}
	return broken
}

func (c *chaos) checkFileSystem(s *sim.State, n *snapshot.Node, name string) (broken []string) {
	fs, spec, calm := n.FileSystem(name), c.wanted[name].Spec, time.Since(c.calmSince)
	if fs == nil || !n.Settled {
		if calm > 70*time.Second {
			broken = append(broken, "rule 8: "+name+" is not reported")
		}
		return broken
	}
	cutSince, isCut := c.cutSince[chaosServers[name]]
	path, _ := offer(fs, false)
	// The agent may take its time only while its own calls fail.
	unhindered := time.Since(c.faultsActive)
	if !c.couldWork(s, name) {
		c.blockedAt[name] = time.Now()
	}
	// A drain that has waited for its turn takes the mounts away for a moment, long after any disturbance.
	lasts := time.Since(fs.Since) > 5*time.Second
	switch {
	case fs.Ready && isCut && min(time.Since(cutSince), unhindered) > 15*time.Second:
		broken = append(broken, fmt.Sprintf("rule 4: %s is ready %s into an outage", name, time.Since(cutSince)))
	case path != "" && s.Mounts[path] == nil && min(calm, unhindered) > time.Second:
		broken = append(broken, "rule 4: "+name+" is ready and not mounted")
	case !fs.Ready && lasts && min(calm, unhindered, time.Since(c.blockedAt[name])) > quietAfter:
		broken = append(broken, "rule 2: "+name+" is held up though nothing is wrong with it")
	case !fs.Ready && (fs.Message == "" || fs.Next == "" && fs.Reason != snapshot.Idle && lasts && min(calm, unhindered) > 30*time.Second):
		broken = append(broken, "rule 8: "+name+" has no evidence or no next step")
	case fs.Ready && isMistyped(c.wanted[name]) && fs.FailedChange == nil && !fs.Adopted && !c.isCapped(fs) && min(calm, unhindered) > 30*time.Second:
		broken = append(broken, "rule 8: nothing says that the edit of "+name+" has failed")
	}
	isFinal := len(fs.Degraded)+len(n.LNet.Degraded) == 0 && n.Modules.Pending == nil && !spec.OnDemand
	if fs.Ready && fs.Updated && fs.VolumePath == "" && isFinal && min(calm, unhindered) > 20*time.Second {
		c.kept[name] = s.Mounts[root(name)].SuperblockID()
	}
	return broken
}

func (c *chaos) isCapped(fs *snapshot.FileSystem) bool {
	return slices.ContainsFunc(fs.Degraded, func(i snapshot.Impairment) bool { return strings.Contains(i.Message, "the edit waits") })
}

// couldWork reports whether a file system is wanted, and nothing that the test has done stands in its way.
func (c *chaos) couldWork(s *sim.State, name string) bool {
	fs := c.wanted[name]
	_, isCut := c.cutSince[chaosServers[name]]
	hasPod := slices.ContainsFunc(c.kubelet.pods, func(p *pod) bool { return p.FileSystem == name })
	isWanted := !fs.Spec.Maintenance && (!fs.Spec.OnDemand || hasPod)
	hasAddress := len(s.Interfaces) == 0 || s.Interfaces[0].NID.Host == s.Address.Addr().String()
	reported := c.agent.Snapshot().FileSystem(name)
	return isWanted && !isMistyped(fs) && !isCut && !s.DNSDown && s.Unsigned == "" && hasAddress && !c.isCapped(reported) && !c.disowned
}
