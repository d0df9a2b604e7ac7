//go:build lustre

package failover

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/rig"
)

// manyResources checks that what one mount learns of a server counts for the others.
func (s scene) manyResources() {
	s.begin(primaryOnA...)
	c := s.idle
	resources := []string{s.resource(ha, "")}
	for i := range 32 {
		resources = append(resources, s.resource(fmt.Sprint("copy", i), ""))
	}
	c.Configure(resources...)
	c.Await(fileSystems(33), rig.Ready)

	unreachable := func(fs snapshot.FileSystem) bool { return fs.Reason == snapshot.ServerUnreachable }
	ready := func(fs snapshot.FileSystem) bool { return fs.Ready }
	heal := c.CutOff(s.pair.A.Addr().String())
	c.Await(rig.Condition{Text: "none ready", Holds: func(n *snapshot.Node) bool {
		return !slices.ContainsFunc(n.FileSystems, ready)
	}})
	heal()
	state := c.Await(rig.Condition{Text: "one ready again", Holds: func(n *snapshot.Node) bool {
		return slices.ContainsFunc(n.FileSystems, ready)
	}})
	if slices.ContainsFunc(state.FileSystems, unreachable) {
		s.t.Errorf("a server is unreachable for one mount while it serves another:\n%s", rig.Describe(state))
	}
	c.Await(fileSystems(33), rig.Ready)
	s.backToOneMount(c)
}

// undisturbed returns a check that the busy client's writer has met no error, and still writes.
func (s scene) undisturbed() (check func()) {
	before := s.busyWriter.Failures()
	return func() {
		s.t.Helper()
		s.busyWriter.Await(s.t)
		if failed := s.busyWriter.Failures() - before; failed > 0 {
			s.t.Errorf("%d writes failed:\n%s", failed, s.busy.guest.Console())
		}
	}
}

func (s scene) editsAndKills() {
	s.begin(primaryOnA...)
	c := s.busy
	wantUndisturbed := s.undisturbed()
	random := rand.New(rand.NewPCG(1, 1))
	options := []string{"mountOptions: [flock]", "mountOptions: [noatime]", "mountOptions: [localflock]"}
	for edit := 1; edit <= 60; edit++ {
		resources := []string{s.resource(ha, "")}
		for _, name := range []string{"one", "two"} {
			if random.IntN(4) > 0 {
				resources = append(resources, s.resource(name, "", options[random.IntN(len(options))]))
			}
		}
		if edit%4 == 2 {
			resources = append(resources, rig.FileSystemYAML("invalid", "no source at all"))
		}
		c.Configure(resources...)
		time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)
		if edit%4 == 0 {
			c.Stop(syscall.SIGKILL)
			c.Start()
		}
	}

	c.Configure(s.resource(ha, ""), s.resource("one", "", options[1]), s.resource("two", "", options[2]))
	lab.Eventually(s.t, func(ctx context.Context) error {
		_, err := c.guest.Run(ctx, `grep ' lustre ' /proc/mounts | tee /tmp/mounts
ls -d /sys/fs/lustre/llite/*-* | tee /tmp/superblocks
test $(wc -l </tmp/mounts) = 3
test $(wc -l </tmp/superblocks) = 3
grep -q '/one .*,noatime' /tmp/mounts
grep -q '/two .*,localflock' /tmp/mounts`)
		return err
	})
	c.Await(fileSystems(3), rig.Ready)
	wantUndisturbed()
	s.backToOneMount(c)
}

// withoutAlarm runs a trial on the busy client, whose verdict must not change and whose writer must not notice.
func (s scene) withoutAlarm(trial func(c client)) {
	s.t.Helper()
	s.begin(primaryOnA...)
	story, wantUndisturbed := s.busy.listen(), s.undisturbed()
	trial(s.busy)
	wantUndisturbed()
	story.wantNoChange()
}

func (s scene) littleMemory() {
	s.withoutAlarm(func(c client) {
		c.sh(`mkdir /tmp/hog; mount -t tmpfs -o size=100%% hog /tmp/hog
set -- $(grep MemAvailable /proc/meminfo)
fallocate -l $(($2 - %d))K /tmp/hog/memory`, 10<<10)
		defer c.sh("umount /tmp/hog")
		c.Keeps(20*time.Second, rig.Ready)
	})
}

func (s scene) clockJumps() {
	s.withoutAlarm(func(c client) {
		for _, jump := range []string{"+1 day", "-2 days", "+1 day"} {
			c.sh("date -s '%s'", jump)
			c.Keeps(8*time.Second, rig.Ready)
		}
	})
}

func (s scene) manyBinds() {
	s.withoutAlarm(func(c client) {
		// Five binds, doubled ten times.
		c.sh(`mkdir /tmp/binds; mount -t tmpfs --make-private binds /tmp/binds; cd /tmp/binds
for i in $(seq 5); do mkdir bind$i; mount --bind --make-private %s bind$i; done
for i in $(seq 10); do mkdir copy$i; mount --rbind . copy$i; done
test $(grep -c ' lustre ' /proc/mounts) -gt 5000`, s.busyWriter.Paths[0])
		defer c.sh("umount --lazy /tmp/binds")
		c.Keeps(20*time.Second, rig.Ready, rig.Condition{Text: "no foreign mount", Holds: func(n *snapshot.Node) bool {
			return len(n.Foreign) == 0
		}})
	})
}
