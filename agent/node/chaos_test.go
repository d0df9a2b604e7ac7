package node_test

import (
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/config"
	"github.com/lustre-agent/lustre-agent/agent/sim"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

var chaosSeeds = flag.Int("seeds", 6, "how many random fault sequences to run")

const strangerPath = "/srv/stranger"

var chaosServers = map[string]string{"a": mgs, "b": mgs, "c": otherMGS}

// chaos is a rig and what its test knows to be true, whatever the agent thinks.
type chaos struct {
	*rig
	random *rand.Rand
	// wanted is the last valid configuration.
	wanted map[string]v1.LustreFileSystem
	// held and kept are the mounts that must not change: those in use, and those that nothing has given a cause to.
	held, kept map[string]int
	// cut says since when each server has been out of reach, and calm since when nothing has changed.
	cut      map[string]time.Time
	calm     time.Time
	stranger int
	// disowned is set once the records were damaged, after which the agent may leave mounts behind.
	disowned bool
}

// TestRandomFaultsKeepTheRules checks the rules of docs/architecture.md all through seeded sequences of faults.
func TestRandomFaultsKeepTheRules(t *testing.T) {
	for seed := range uint64(*chaosSeeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			withRig(t, func(r *rig) {
				c := newChaos(r, seed)
				for range 40 {
					c.disturb()
					c.pause()
				}
				c.mend()
			})
		})
	}
}

func newChaos(r *rig, seed uint64) *chaos {
	c := &chaos{
		rig: r, random: rand.New(rand.NewPCG(seed, 0)), wanted: map[string]v1.LustreFileSystem{"a": fileSystem("a", "mgs1")},
		held: map[string]int{}, kept: map[string]int{}, cut: map[string]time.Time{},
	}
	c.serve(c.wanted["a"])
	return c
}

func (c *chaos) pause() {
	c.calm = time.Now()
	c.watch([]time.Duration{0, 100 * time.Millisecond, 2 * time.Second, 15 * time.Second, 2 * time.Minute}[c.random.IntN(5)])
}

func (c *chaos) send() { c.configure(slices.Collect(maps.Values(c.wanted))...) }

func (c *chaos) disturb(except ...string) {
	name := []string{"a", "b", "c"}[c.random.IntN(3)]
	server, path := chaosServers[name], root(name)
	flip := c.random.IntN(2) == 0
	faults := map[string]func(){
		"add":    func() { c.wanted[name] = fileSystem(name, server); delete(c.kept, path); c.send() },
		"remove": func() { delete(c.wanted, name); delete(c.kept, path); c.send() },
		"edit options": func() {
			c.wanted[name] = fileSystem(name, server, func(s *v1.FileSystemSpec) { s.MountOptions = []string{"noatime"} })
			delete(c.kept, path)
			c.send()
		},
		"unreadable configuration": func() { c.agent.SetConfig(config.Set{Incomplete: true}) },
		"invalid edit": func() {
			broken := maps.Clone(c.wanted)
			broken[name] = fileSystem(name, "10.0.0.256")
			c.configure(slices.Collect(maps.Values(broken))...)
		},
		"blackhole": func() { c.outage(server, sim.Blackhole) },
		"refuse":    func() { c.outage(server, sim.Refuse) },
		"heal":      func() { c.change(func(s *sim.State) { clear(s.Outages); s.LinkDown = false }) },
		"heal one":  func() { c.outage(server, "") },
		"link":      func() { c.change(func(s *sim.State) { s.LinkDown = flip }) },
		"DNS":       func() { c.change(func(s *sim.State) { s.DNSDown = flip }) },
		"address": func() {
			if c.stranger == 0 && !c.disowned {
				clear(c.kept)
				c.change(func(s *sim.State) {
					s.Address = netip.PrefixFrom(netip.AddrFrom4([4]byte{192, 0, 2, 100 + (s.Address.Addr().As4()[3]-99)%100}), 24)
				})
			}
		},
		"job starts": func() {
			if id := c.mountID(path); id != 0 {
				c.hold(name, "job")
				c.held[path] = id
			}
		},
		"job ends": func() { c.hold(name, ""); delete(c.held, path) },
		"unmount by hand": func() {
			if c.held[path] == 0 {
				c.change(func(s *sim.State) { delete(s.Mounts, path) })
				delete(c.kept, path)
			}
		},
		"stranger mounts": func() {
			if c.stranger == 0 && c.agent.Snapshot().Ready && len(c.agent.Snapshot().LNet.Interfaces) > 0 && time.Since(c.calm) > time.Second {
				c.mountByHand(strangerPath, mgs+"@tcp:/x")
				c.stranger = c.mountID(strangerPath)
			}
		},
		"kill": c.restart,
		"damage": func() {
			c.stop()
			c.disowned = true
			_ = os.WriteFile(c.dirs.Records()[1], []byte("{"), 0o600)
			c.restart()
		},
		"reboot": func() {
			c.stop()
			c.change((*sim.State).Reboot)
			c.held, c.kept, c.stranger, c.disowned = map[string]int{}, map[string]int{}, 0, false
			c.start(false)
		},
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(faults)), func(name string) bool { return slices.Contains(except, name) })
	fault := names[c.random.IntN(len(names))]
	slog.New(c.log).Info("fault: "+fault, "name", name, "flip", flip)
	faults[fault]()
}

func (c *chaos) restart() {
	var before, after sim.State
	synctest.Wait()
	c.change(func(s *sim.State) { before = sim.State{Modules: slices.Clone(s.Modules), Mounts: maps.Clone(s.Mounts)} })
	c.stop()
	c.change(func(s *sim.State) { after = sim.State{Modules: slices.Clone(s.Modules), Mounts: maps.Clone(s.Mounts)} })
	if !reflect.DeepEqual(before, after) {
		c.t.Fatalf("rule 1: stopping the agent changed the node from %+v to %+v", before, after)
	}
	c.start(false)
}

func (c *chaos) watch(d time.Duration) {
	for deadline := time.Now().Add(d); ; time.Sleep(250 * time.Millisecond) {
		synctest.Wait()
		c.change(func(s *sim.State) { c.check(s, c.agent.Snapshot()) })
		if !time.Now().Before(deadline) {
			return
		}
	}
}

// check holds the rules against the node. Rule 7, never to evict, shows here as a job that nothing ends.
func (c *chaos) check(s *sim.State, n *snapshot.Node) {
	broken := func(rule int, format string, args ...any) {
		c.t.Errorf("rule %d: "+format, append([]any{rule}, args...)...)
	}
	same := func(path string, id int) bool { return s.Mounts[path] != nil && s.Mounts[path].ID == id }
	for path, id := range c.held {
		if !same(path, id) {
			broken(1, "%s was unmounted under a job", path)
		} else if s.Holders[path] == "" {
			broken(7, "the job on %s was ended", path)
		}
	}
	for path, id := range c.kept {
		if !same(path, id) {
			broken(2, "%s was unmounted though nothing asked for that", path)
		}
	}
	if age := time.Since(n.Time); age > 6*time.Second || !c.agent.Alive() {
		broken(3, "the snapshot is %s old", age)
	}
	for path := range s.Mounts {
		if path != strangerPath && !s.Directories[path] {
			broken(5, "the directory under %s can be written", path)
		}
	}
	if c.stranger != 0 && (!same(strangerPath, c.stranger) || len(s.Interfaces) == 0) {
		broken(6, "someone else's mount, or its network, was undone")
	}
	for _, server := range chaosServers {
		if s.Outages[server] == "" && !s.LinkDown {
			delete(c.cut, server)
		} else if c.cut[server].IsZero() {
			c.cut[server] = time.Now()
		}
	}
	for name := range c.wanted {
		c.checkFileSystem(s, n, name, broken)
	}
	if c.t.Failed() {
		c.t.Fatalf("%+v", n)
	}
}

func (c *chaos) checkFileSystem(s *sim.State, n *snapshot.Node, name string, broken func(int, string, ...any)) {
	fs, calmFor := n.FileSystem(name), time.Since(c.calm)
	if fs == nil || !n.Settled {
		if calmFor > 40*time.Second {
			broken(8, "%s is not reported", name)
		}
		return
	}
	cut, isCut := c.cut[chaosServers[name]]
	networkWorks := len(s.Interfaces) > 0 && s.Interfaces[0].NID.Host == s.Address.Addr().String()
	switch {
	case fs.Ready && isCut && time.Since(cut) > 15*time.Second:
		broken(4, "%s is ready %s into an outage", name, time.Since(cut))
	case fs.Ready && s.Mounts[root(name)] == nil && calmFor > time.Second:
		broken(4, "%s is ready and not mounted", name)
	case !fs.Ready && !isCut && !s.DNSDown && (networkWorks || len(c.held) == 0 && c.stranger == 0 && !c.disowned) && calmFor > 90*time.Second:
		broken(2, "%s is held up though nothing is wrong with it", name)
	case !fs.Ready && (fs.Message == "" || fs.Next == "" && calmFor > 30*time.Second):
		broken(8, "%s has no evidence or no next step", name)
	}
	if fs.Ready && len(fs.Degraded)+len(n.LNet.Degraded) == 0 && calmFor > 10*time.Second {
		c.kept[root(name)] = s.Mounts[root(name)].ID
	}
}

// mend ends every fault, after which the node must be exactly what was last asked for.
func (c *chaos) mend() {
	c.change(func(s *sim.State) {
		clear(s.Outages)
		clear(s.Holders)
		delete(s.Mounts, strangerPath)
		s.LinkDown, s.DNSDown = false, false
	})
	clear(c.held)
	c.stranger, c.calm = 0, time.Now()
	c.send()
	c.watch(2 * time.Minute)
	if c.disowned {
		return
	}
	c.await(0, "the node is ready", ready)
	c.change(func(s *sim.State) {
		if len(s.Mounts) != len(c.wanted) {
			c.t.Errorf("mounted: %v; wanted: %v", slices.Collect(maps.Keys(s.Mounts)), slices.Collect(maps.Keys(c.wanted)))
		}
	})
}
