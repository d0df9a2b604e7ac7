package node_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/sim"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const containerContext = "system_u:object_r:container_file_t:s0"

// fakeRuntime is a container runtime whose answer a test can change.
type fakeRuntime struct{ relabels, down atomic.Bool }

func (c *fakeRuntime) ask(context.Context) (bool, error) {
	if c.down.Load() {
		return false, errors.New("connection refused")
	}
	return c.relabels.Load(), nil
}

// startWithSELinux starts an agent that serves volumes of the file system "a" on a host with a policy.
func (r *rig) startWithSELinux(c *fakeRuntime) {
	r.selinuxContext = containerContext
	r.start(false)
	r.agent.ServeVolumes(c.ask)
	r.configure(fileSystem("a", mgs))
}

// mountFromFstab leaves a mount that someone else made, and that takes labels.
func (r *rig) mountFromFstab() {
	r.serve()
	source, err := nid.ParseSource(mgs + "@tcp:/a")
	if err != nil {
		r.t.Fatal(err)
	}
	r.change(func(s *sim.State) { s.Mount(root("a"), source, false, "seclabel") })
}

// mountWithoutContext leaves a mount as the first release made it on a permissive host.
func (r *rig) mountWithoutContext() (id int) {
	r.serve(fileSystem("a", mgs))
	r.stop()
	r.change(func(s *sim.State) { s.Mounts[root("a")].Options = []string{"rw", "seclabel"} })
	return r.mountID(root("a"))
}

func TestAnAdoptedMountIsReadyUnlessItWouldBeRelabelled(t *testing.T) {
	withRig(t, func(r *rig) {
		r.mountFromFstab()
		id := r.mountID(root("a"))
		var c fakeRuntime
		c.down.Store(true)
		r.startWithSELinux(&c)
		if fs := r.awaitReason(time.Minute, "a", snapshot.WouldBeRelabelled); !strings.Contains(fs.Message, "connection refused") {
			t.Errorf("%q does not say why the runtime's answer is unknown", fs.Message)
		}

		// The mount's connection to the MGS is the last to come back.
		time.Sleep(30 * time.Second)
		c.down.Store(false)
		if fs := r.awaitReason(time.Minute, "a", snapshot.Mounted); len(fs.Degraded) > 0 {
			t.Errorf("a mount with every option that its resource names is degraded: %v", fs.Degraded)
		}
		c.down.Store(true)
		r.keeps(time.Minute, "ready while the runtime restarts", ready)

		c.relabels.Store(true)
		c.down.Store(false)
		if fs := r.awaitReason(time.Minute, "a", snapshot.WouldBeRelabelled); !strings.Contains(fs.Next, "context="+containerContext) {
			t.Errorf("%q does not give the option to add", fs.Next)
		}
		r.keeps(time.Minute, "not ready", notReady)
		if got := r.mountID(root("a")); got != id {
			t.Errorf("someone else's mount went from ID %d to %d", id, got)
		}
	})
}

func TestLabelsDoNotMatterWhereNoVolumesAreServed(t *testing.T) {
	withRig(t, func(r *rig) {
		r.mountFromFstab()
		r.selinuxContext = containerContext
		r.start(false)
		r.configure(fileSystem("a", mgs))
		r.awaitReason(time.Minute, "a", snapshot.Mounted)
		r.keeps(time.Minute, "ready", ready)
	})
}

func TestAnUpgradeKeepsAMountThatPodsCanHave(t *testing.T) {
	withRig(t, func(r *rig) {
		id := r.mountWithoutContext()
		r.startWithSELinux(&fakeRuntime{})
		r.keeps(time.Minute, "ready and not degraded", func(n *snapshot.Node) bool { return n.Ready && len(n.Mounts.Degraded) == 0 })
		if got := r.mountID(root("a")); got != id {
			t.Errorf("the mount went from ID %d to %d", id, got)
		}
	})
}

func TestAnUpgradeMendsAMountThatPodsCannotHaveWhileAJobKeepsIt(t *testing.T) {
	withRig(t, func(r *rig) {
		id := r.mountWithoutContext()
		r.hold("a", "job")
		var c fakeRuntime
		c.relabels.Store(true)
		r.startWithSELinux(&c)
		fs := r.awaitReason(5*time.Second, "a", snapshot.Mounted)
		if !slices.ContainsFunc(fs.Options, func(option string) bool { return strings.Contains(option, containerContext) }) {
			t.Errorf("new pods get a mount with %q", fs.Options)
		}
		r.keeps(time.Minute, "the job has its mount", func(n *snapshot.Node) bool { return n.Ready && r.mountID(root("a")) == id })
		r.wantContains(r.awaitImpairment(0, "a", snapshot.RemountPending), "job")

		r.hold("a", "")
		r.await(20*time.Second, "mountRoot has the new mount", func(n *snapshot.Node) bool { return n.FileSystem("a").VolumePath == "" })
	})
}
