package kubenode

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lustre-agent/lustre-agent/integration/lab"
)

const (
	// Namespace is where [Cluster.Install] puts the release.
	Namespace = "lustre-agent"
	release   = "lustre-agent"

	// labValues come before a test's own. A second controller would only load the emulated CPU.
	labValues = "{image: {tag: %q, pullPolicy: Never}, controller: {replicas: 1}}"
)

// Install is `helm upgrade --install` of the chart with [AgentImage] and these values, as YAML.
// It waits until the agents and the controller are rolled out.
func (c *Cluster) Install(t testing.TB, values string) {
	t.Helper()
	c.StartInstall(t, Today(t), values)
	c.AwaitRollout(t)
}

// StartInstall is `helm upgrade --install` of a version's chart and image. It does not wait.
func (c *Cluster) StartInstall(t testing.TB, version Version, values string) {
	t.Helper()
	args := []string{"upgrade", "--install", release, version.Chart, "--namespace", Namespace, "--create-namespace"}
	for i, content := range []string{fmt.Sprintf(labValues, version.tag), values} {
		// Not t.TempDir: that holds the test's name, and Helm splits a path at its commas.
		path := filepath.Join(c.Lab.Dir(), fmt.Sprintf("values-%d.yaml", i))
		lab.Check(t, os.WriteFile(path, []byte(content), 0o600))
		args = append(args, "--values", path)
	}
	run(t, c.Command("helm", args...))
}

// RollBack is `helm rollback` to the revision before. It waits until that is rolled out.
func (c *Cluster) RollBack(t testing.TB) {
	t.Helper()
	run(t, c.Command("helm", "rollback", release, "--namespace", Namespace))
	c.AwaitRollout(t)
}

// Uninstall is `helm uninstall`. It waits until the release's pods are gone.
func (c *Cluster) Uninstall(t testing.TB) {
	t.Helper()
	run(t, c.Command("helm", "uninstall", release, "--namespace", Namespace))
	lab.Eventually(t, func(ctx context.Context) error {
		pods, err := c.Client.CoreV1().Pods(Namespace).List(ctx, metav1.ListOptions{})
		if err == nil && len(pods.Items) > 0 {
			err = fmt.Errorf("pod %s is still there", pods.Items[0].Name)
		}
		return err
	})
}

// AwaitRollout waits until every agent and controller is of the latest version and available.
func (c *Cluster) AwaitRollout(t testing.TB) {
	t.Helper()
	lab.Eventually(t, func(ctx context.Context) error {
		agents, err := c.Client.AppsV1().DaemonSets(Namespace).Get(ctx, "lustre-agent", metav1.GetOptions{})
		if err != nil {
			return err
		}
		if s := agents.Status; s.ObservedGeneration != agents.Generation ||
			s.UpdatedNumberScheduled != s.DesiredNumberScheduled || s.NumberAvailable != s.DesiredNumberScheduled {
			return fmt.Errorf("the agents are not rolled out: %+v", s)
		}
		controllers, err := c.Client.AppsV1().Deployments(Namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, d := range controllers.Items {
			if s, want := d.Status, *d.Spec.Replicas; s.ObservedGeneration != d.Generation ||
				s.Replicas != want || s.UpdatedReplicas != want || s.AvailableReplicas != want {
				return fmt.Errorf("the controller is not rolled out: %+v", s)
			}
		}
		return nil
	})
}

// AgentPod waits until a node has an agent that is ready, and returns its pod.
func (c *Cluster) AgentPod(t testing.TB, node string) *corev1.Pod {
	t.Helper()
	return c.readyPod(t, metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=node", FieldSelector: "spec.nodeName=" + node})
}

// ControllerPod waits until a controller is ready, and returns its pod.
func (c *Cluster) ControllerPod(t testing.TB) *corev1.Pod {
	t.Helper()
	return c.readyPod(t, metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=controller"})
}

// RestartAgent deletes a node's agent, and waits until the next one is ready.
func (c *Cluster) RestartAgent(t testing.TB, node string) {
	t.Helper()
	c.DeletePod(t, Namespace, c.AgentPod(t, node).Name)
	c.AgentPod(t, node)
}

// RestartController deletes a controller, and waits until one is ready.
func (c *Cluster) RestartController(t testing.TB) {
	t.Helper()
	c.DeletePod(t, Namespace, c.ControllerPod(t).Name)
	c.ControllerPod(t)
}

func (c *Cluster) readyPod(t testing.TB, which metav1.ListOptions) (ready *corev1.Pod) {
	t.Helper()
	lab.Eventually(t, func(ctx context.Context) error {
		pods, err := c.Client.CoreV1().Pods(Namespace).List(ctx, which)
		if err != nil {
			return err
		}
		for _, pod := range pods.Items {
			if pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
				return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
			}) {
				ready = &pod
				return nil
			}
		}
		return fmt.Errorf("none of the %d pods with %s is ready", len(pods.Items), which.LabelSelector)
	})
	return ready
}
