//go:build lustre

package rollout

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/rig"
)

// editedOption belongs to the superblock, and shows in /proc/mounts.
const editedOption = "localflock"

func (s *site) setMountOptions(t *testing.T, options ...string) {
	t.Helper()
	s.Ctl(t, "patch", "lustrefilesystems.lustre-agent.io/scratch", "--type=merge",
		`--patch={"spec":{"mountOptions":["`+strings.Join(options, `","`)+`"]}}`)
}

// servedBesideRoot holds once new pods get an edit's mount, and mountRoot still has the old one.
var servedBesideRoot = rig.FileSystem("scratch", "updated for new pods, with RemountPending", func(fs *snapshot.FileSystem) bool {
	pending := slices.ContainsFunc(fs.Degraded, func(i snapshot.Impairment) bool { return i.Reason == snapshot.RemountPending })
	return fs.Ready && fs.Updated && fs.VolumePath != "" && pending
})

// heldBy holds if the remount waits for just these: pods as NAMESPACE/NAME, and the host's processes by their commands.
func heldBy(want ...string) rig.Condition {
	return rig.FileSystem("scratch", fmt.Sprint("held by ", want), func(fs *snapshot.FileSystem) bool {
		var holders []string
		for _, task := range fs.Holders {
			if task.Pod != "" {
				holders = append(holders, task.Pod)
			} else {
				holders = append(holders, task.Command)
			}
		}
		slices.Sort(holders)
		return slices.Equal(slices.Compact(holders), slices.Sorted(slices.Values(want)))
	})
}

func TestABusyNode(t *testing.T) {
	l := lab.New(t)
	server := l.Server(t, lab.ServerOptions{}, "testfs")
	s := newSite(t, l, lab.GuestOptions{Lustre: "2.15"})
	s.Install(t, "")
	lab.Check(t, s.Apply(rig.FileSystemYAML("scratch", server.Source("testfs"), "namespaces: {default: {modes: [ReadWriteMany]}}")))

	step(t, "writes go on with no agent", func(t *testing.T) {
		s.startWriter(t, "alone", "scratch")
		s.writesGoOnWithNoAgent(t, "alone")
		s.finishWriter(t, "alone", server, "testfs")
	})
	step(t, "an edit converges", func(t *testing.T) { s.editConverges(t, server) })
}

func (s *site) editConverges(t *testing.T, server *lab.Server) {
	const rootID = "findmnt --noheadings --output=ID " + scratchRoot
	s.startWriter(t, "old", "scratch")
	s.awaitShown(t, scratchLabel+"=ready", v1.LabelReady+"=true")
	s.forbidReadinessFlaps(t)
	oldRoot := s.node.Sh(t, rootID)
	s.node.Sh(t, "systemd-run --unit=holder --working-directory=%s sleep infinity", scratchRoot)
	lab.Check(t, s.Apply(fmt.Sprintf(hostPathPod, "private", scratchRoot)))
	follower := fmt.Sprintf(hostPathPod, "follower", scratchRoot)
	lab.Check(t, s.Apply(strings.Replace(follower, "mountPath: /host", "mountPath: /host, mountPropagation: HostToContainer", 1)))
	s.AwaitPod(t, "kube-system", "private", corev1.PodRunning)
	s.AwaitPod(t, "kube-system", "follower", corev1.PodRunning)
	rootWaitsFor := func(t *testing.T, holders ...string) {
		t.Helper()
		s.awaitStatus(t, heldBy(holders...))
		s.awaitStatus(t, servedBesideRoot)
		if id := s.node.Sh(t, rootID); id != oldRoot {
			t.Fatalf("the mounts at mountRoot went from %s to %s", oldRoot, id)
		}
	}

	step(t, "a new pod gets the new mount, and all others keep the old", func(t *testing.T) {
		s.setMountOptions(t, editedOption)
		s.awaitStatus(t, servedBesideRoot)
		s.startWriter(t, "new", "scratch")
		s.wantOption(t, "default", "new", "/data", editedOption, true)
		s.wantOption(t, "default", "old", "/data", editedOption, false)
		s.wantOption(t, "kube-system", "private", "/host", editedOption, false)
		s.wantOption(t, "kube-system", "follower", "/host", editedOption, false)
		s.node.Sh(t, "ls /proc/$(systemctl show --value --property=MainPID holder)/cwd/new")
		s.awaitProgress(t, "old")
		rootWaitsFor(t, "default/old", "sleep", "kube-system/private", "kube-system/follower")
	})
	step(t, "mountRoot waits for the last of them", func(t *testing.T) {
		s.finishWriter(t, "old", server, "testfs")
		rootWaitsFor(t, "sleep", "kube-system/private", "kube-system/follower")
		s.node.Sh(t, "systemctl stop holder")
		rootWaitsFor(t, "kube-system/private", "kube-system/follower")
		s.DeletePod(t, "kube-system", "private")
		rootWaitsFor(t, "kube-system/follower")
		s.wantOption(t, "kube-system", "follower", "/host", editedOption, false)
	})
	step(t, "and then switches under the new pod", func(t *testing.T) {
		s.DeletePod(t, "kube-system", "follower")
		s.awaitRootSwitched(t)
		s.awaitProgress(t, "new")
		s.finishWriter(t, "new", server, "testfs")
	})
}

// awaitRootSwitched waits until the edit is at mountRoot, and nothing else is left of the change.
func (s *site) awaitRootSwitched(t *testing.T) {
	t.Helper()
	s.node.Await(t, "findmnt --noheadings --output=OPTIONS %s | grep %s", scratchRoot, editedOption)
	s.awaitStatus(t, rig.FileSystem("scratch", "served from mountRoot", func(fs *snapshot.FileSystem) bool {
		return fs.Ready && fs.Updated && fs.VolumePath == "" && len(fs.Degraded) == 0
	}))
	s.awaitSuperblocks(t, "testfs", 1)
	s.node.Await(t, "! grep /lustre-agent/mounts/scratch /proc/1/mounts >&2")
}
