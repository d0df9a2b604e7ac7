//go:build lustre

package rollout

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/kubenode"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/rig"
)

// firstRelease leaves no link guard, and gives a permissive host's mounts no context=.
const firstRelease = "7e34586"

// upgradeFromFirstRelease follows the manual: the controller's pods are replaced only after the agents.
func (s *site) upgradeFromFirstRelease(t *testing.T) {
	t.Helper()
	today := kubenode.Today(t)
	s.Ctl(t, "apply", "--server-side", "--force-conflicts", "--filename", filepath.Join(today.Chart, "crds"))
	s.Ctl(t, "rollout", "pause", "deployment/lustre-agent-controller", "--namespace", kubenode.Namespace)
	controller := s.ControllerPod(t)
	s.StartInstall(t, today, "")
	s.Ctl(t, "rollout", "status", "daemonset/lustre-agent", "--namespace", kubenode.Namespace, "--timeout=5m")
	if pods := s.Ctl(t, "get", "pods", "--namespace", kubenode.Namespace, "--selector=app.kubernetes.io/component=controller",
		"--output=name"); pods != "pod/"+controller.Name {
		t.Errorf("the pause did not keep the controller's pod %s; there are:\n%s", controller.Name, pods)
	}
	s.Ctl(t, "rollout", "resume", "deployment/lustre-agent-controller", "--namespace", kubenode.Namespace)
	s.AwaitRollout(t)
	s.wantAgentOf(t, "lab")
}

func (s *site) rollBack(t *testing.T) {
	t.Helper()
	s.RollBack(t)
	s.wantAgentOf(t, firstRelease)
}

func (s *site) wantAgentOf(t *testing.T, tag string) {
	t.Helper()
	if image := s.AgentPod(t, s.node.Name).Spec.Containers[0].Image; !strings.HasSuffix(image, ":"+tag) {
		t.Fatalf("the agent is %s; want the tag %s", image, tag)
	}
	s.awaitStatus(t, rig.Settled)
}

func TestUpgradeAndRollBack(t *testing.T) {
	// With this option the first release serves pods on AL2023. The resource "home" goes without.
	const (
		labelled = "context=system_u:object_r:container_file_t:s0"
		granted  = "namespaces: {default: {modes: [ReadWriteMany]}}"
	)
	l := lab.New(t)
	server := l.Server(t, lab.ServerOptions{}, "testfs", "homefs")
	s := newSite(t, l, lab.GuestOptions{Lustre: "2.15", Profile: lab.AmazonLinux})
	// A tunnel device in each new namespace moves a pod's eth0 off the index of the host's. The first release needs that,
	// as it leaves no link guard. TestABusyNode goes without.
	s.node.Sh(t, "modprobe ipip")
	s.StartInstall(t, s.Released(t, firstRelease, s.node), "")
	s.AwaitRollout(t)
	lab.Check(t, s.Apply(rig.FileSystemYAML("scratch", server.Source("testfs"), granted, "mountOptions: ['"+labelled+"']")))
	lab.Check(t, s.Apply(rig.FileSystemYAML("home", server.Source("homefs"), granted)))
	s.startWriter(t, "old", "scratch")
	s.awaitShown(t, scratchLabel+"=ready", fstabLabel+"=ready", "lustre-agent.io/ready=true")

	writers := []string{"old"}
	undisturbed := func(name string, change func(*testing.T)) {
		step(t, name, func(t *testing.T) {
			s.forbidReadinessFlaps(t)
			change(t)
			for _, writer := range writers {
				s.awaitProgress(t, writer)
			}
		})
	}
	undisturbed("the upgrade serves the pod that was refused a mount without context=", func(t *testing.T) {
		lab.Check(t, s.Apply(writerPod("refused", "home")))
		s.awaitEvent(t, "refused", "takes SELinux labels")
		s.upgradeFromFirstRelease(t)
		s.awaitProgress(t, "refused")
		// This runtime relabels nothing, so the mount is served as it is.
		s.wantOption(t, "default", "refused", "/data", "seclabel", true)
		s.finishWriter(t, "refused", server, "homefs")
		s.awaitSuperblocks(t, "homefs", 1)
		s.awaitSuperblocks(t, "testfs", 1)
	})
	undisturbed("a roll-back", s.rollBack)
	undisturbed("an upgrade takes up the edit that the release left pending", func(t *testing.T) {
		s.setMountOptions(t, labelled, editedOption)
		s.awaitStatus(t, rig.Degraded("scratch", snapshot.RemountPending))
		s.upgradeFromFirstRelease(t)
		s.awaitStatus(t, servedBesideRoot)
		s.startWriter(t, "new", "scratch")
		s.wantOption(t, "default", "new", "/data", editedOption, true)
		writers = append(writers, "new")
	})
	undisturbed("a roll-back with a pod on each mount", func(t *testing.T) {
		s.rollBack(t)
		s.awaitStatus(t, rig.Degraded("scratch", snapshot.RemountPending))
	})
	undisturbed("the last upgrade finishes the edit", func(t *testing.T) {
		s.upgradeFromFirstRelease(t)
		s.awaitStatus(t, servedBesideRoot)
		s.awaitSuperblocks(t, "testfs", 2)
		s.finishWriter(t, "old", server, "testfs")
		writers = []string{"new"}
		s.awaitRootSwitched(t)
	})
	step(t, "the agent still owns all that either made", func(t *testing.T) {
		s.finishWriter(t, "new", server, "testfs")
		s.removalLeavesNothing(t)
	})
}

// awaitEvent waits until a pod has an event with this text.
func (s *site) awaitEvent(t *testing.T, pod, text string) {
	t.Helper()
	lab.Eventually(t, func(context.Context) error {
		events := s.Ctl(t, "get", "events", "--field-selector=involvedObject.name="+pod)
		if !strings.Contains(events, text) {
			return fmt.Errorf("%s has no event that says %q:\n%s", pod, text, events)
		}
		return nil
	})
}
