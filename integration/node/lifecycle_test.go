//go:build lustre

package node

import (
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/cluster"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/rig"
)

// killWhen runs the agent with these arguments, and kills it the moment that a shell condition holds.
func (c client) killWhen(args, condition string) {
	c.t.Helper()
	c.sh(`lustre-agent %s >>/lab/%s-agent.log 2>&1 & agent=$!
until %s || ! [ -e /proc/$agent/exe ]; do :; done
kill -9 $agent || true; wait $agent || true`, args, c.guest.Name, condition)
}

func TestKilledAtEveryStep(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		c := newClient(t, version)
		found := c.inventory()
		c.Configure(rig.FileSystemYAML("scratch", testfs))
		const (
			listening = "grep -q :03DC /proc/net/tcp /proc/net/tcp6"
			mounted   = "grep -q ' - lustre ' /proc/self/mountinfo"
		)
		module := func(name string) string { return "[ -e /sys/module/" + name + " ]" }
		directory := "[ -e " + rig.MountRoot("scratch") + " ]"

		c.step("of bring-up", func(_ *testing.T, c client) {
			for _, condition := range []string{
				module("libcfs"), module("lnet"), module("ksocklnd"), listening, module("ptlrpc"), module("lustre"), directory,
				"[ -e /sys/fs/lustre/mgc/MGC* ]", mounted,
			} {
				c.killWhen("run --config "+c.guest.ConfigPath(), condition)
			}
			c.Start()
			c.Await(rig.Ready, rig.FileSystem("scratch", "its own", func(fs *snapshot.FileSystem) bool { return !fs.Adopted }))
			c.pin("scratch")
			c.store("scratch")()
			c.Stop(syscall.SIGKILL)
		})
		c.step("of teardown", func(_ *testing.T, c client) {
			for _, condition := range []string{mounted, directory, module("lustre"), module("ptlrpc"), listening, module("lnet")} {
				c.killWhen("teardown", "! "+condition)
			}
			c.Run(0, "teardown")
			c.wantInventory(found)
		})
	})
}

func TestTroubledHost(t *testing.T) {
	t.Parallel()
	c := newClient(t, versions(t)[0])
	scratch, other := rig.FileSystemYAML("scratch", testfs), rig.FileSystemYAML("other", otherfs)
	c.Configure(scratch)
	c.Start()
	c.Await(rig.Ready)
	unchanged, intact := c.pin("scratch"), c.store("scratch")

	c.step("a second agent changes nothing", func(t *testing.T, c client) {
		c.write("/tmp/second.yaml", other)
		second := c.sh("lustre-agent run --config /tmp/second.yaml --listen 127.0.0.1:9987 >/tmp/second.log 2>&1 & echo $!")
		c.guest.Await(t, "grep -i 'another\\|already' /tmp/second.log")
		c.Keeps(5*time.Second, rig.Working("scratch"), rig.Gone("other"))
		if line := c.mountLine("other"); line != "" {
			t.Errorf("the second agent mounted %s", line)
		}
		c.sh("kill %s || true", second)
		c.Run(1, "teardown")
		c.wantResponsive()
	})
	unchanged()
	c.step("a full disk stops neither health nor a restart", func(_ *testing.T, c client) {
		// Blocks that are only reserved cost the host nothing.
		c.sh("fallocate -l 8G /filler || true; cat /dev/zero >/filler2 || true; for i in $(seq 200); do echo x >/filler3.$i || break; done")
		c.Stop(syscall.SIGTERM)
		c.Start()
		c.Await(rig.Ready)
		heal := c.fault(lab.Fault{Kind: lab.Blackhole, Server: firstAddr})
		c.Await(rig.Failing("scratch", snapshot.ServerUnreachable))
		c.wantResponsive()
		heal()
		c.Await(rig.Ready)
		c.sh("rm /filler*")
	})
	unchanged()
	c.step("corrupt state is reported and harms no mount", func(_ *testing.T, c client) {
		c.Stop(syscall.SIGKILL)
		c.sh(`for f in $(find /var/lib/lustre-agent /run/lustre-agent -type f -size +0); do truncate -s $(($(wc -c <$f) / 2)) $f; done`)
		c.Start()
		c.Await(rig.Ready, rig.Says("is damaged"))
		c.wantResponsive()
	})
	unchanged()
	intact()
}

func TestUnderSystemd(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		c := newClient(t, version)
		root, err := cluster.RepositoryRoot()
		lab.Check(t, err)
		lab.Check(t, c.guest.Install(lab.Context(t), filepath.Join(root, "daemonset/systemd/lustre-agent.service"), "/etc/systemd/system/lustre-agent.service"))
		c.write("/etc/systemd/system/lustre-agent.service.d/test.conf", "[Service]\nWatchdogSec=30\nStandardOutput=append:/lab/"+c.guest.Name+"-agent.log\n")
		c.Configure(rig.FileSystemYAML("scratch", testfs))
		property := func(c client, name string) string { return c.sh("systemctl show --value -p %s lustre-agent", name) }

		c.step("the unit starts, and stopping it unmounts nothing", func(_ *testing.T, c client) {
			c.sh("systemctl enable --now lustre-agent")
			c.Await(rig.Ready)
			unchanged := c.pin("scratch")
			c.want("success", "systemctl stop lustre-agent; systemctl show --value -p Result lustre-agent")
			unchanged()
			c.sh("systemctl start lustre-agent")
			c.Await(rig.Ready)
		})
		c.step("the watchdog ignores an outage, and replaces an agent that froze", func(t *testing.T, c client) {
			unchanged, pid := c.pin("scratch"), property(c, "MainPID")
			heal := c.fault(lab.Fault{Kind: lab.Blackhole, Server: firstAddr})
			c.Await(rig.NotReady)
			c.Keeps(35*time.Second, rig.NotReady)
			heal()
			c.Await(rig.Ready)
			if got := property(c, "NRestarts"); got != "0" {
				t.Errorf("systemd restarted the agent %s times", got)
			}
			c.sh("kill -STOP %s", pid)
			c.guest.Await(t, "! test -e /proc/%s", pid)
			c.Await(rig.Ready)
			unchanged()
		})
		intact := c.store("scratch")
		c.step("a reboot stops pods, then unmounts, then drops the network", func(t *testing.T, c client) {
			c.sh(`systemd-run --quiet --slice=kubepods --working-directory=%s sh -c 'trap "sleep 2; echo goodbye >last-words; exit" TERM; touch started; sleep 3600 & wait'
until [ -e %[1]s/started ]; do sleep 0.2; done`, c.dir("scratch"))
			lab.Check(t, c.guest.Shutdown(lab.Context(t)))
			exports := theSite(t).first.Sh(t, "lctl get_param -n mdt.testfs-MDT0000.exports.%s@tcp.uuid || true", c.guest.Addr())
			if exports != "" {
				t.Errorf("the client did not say goodbye: the MDT still has %s", exports)
			}
			lab.Check(t, c.guest.PowerOn(lab.Context(t)))
			c.Await(rig.Ready)
			c.want("goodbye", "cat %s/last-words", c.dir("scratch"))
		})
		c.step("a reboot ends with the server dead and data unwritten", func(t *testing.T, c client) {
			c.sh("exec 3>%s/dirty; echo first >&3; sync %[1]s/dirty; echo second >&3", c.dir("scratch"))
			heal := c.fault(lab.Fault{Kind: lab.Blackhole, Server: firstAddr})
			start := time.Now()
			lab.Check(t, c.guest.Shutdown(lab.Context(t)))
			t.Logf("the shutdown took %v", time.Since(start).Round(time.Second))
			lab.Check(t, theSite(t).evict(lab.Context(t), c.guest.Addr()))
			lab.Check(t, c.guest.PowerOn(lab.Context(t)))
			c.Await(rig.Failing("scratch", snapshot.ServerUnreachable), rig.NotReady)
			rig.WantText(t, c.sh("touch %s/stray 2>&1 || true", rig.MountRoot("scratch")), "Operation not permitted")
			heal()
			c.Await(rig.Ready)
		})
		intact()
	})
}

// With two CPUs, a 2.15 client's RCU callbacks can outlive the module that they are in.
func TestUnloadingStraightAfterAnUnmountDoesNotPanic(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		c := bootClient(t, lab.GuestOptions{Lustre: version, CPUs: 2})
		c.Configure(rig.FileSystemYAML("scratch", testfs))
		for range 5 {
			c.Apply(0)
			c.Run(0, "teardown")
		}
	})
}
