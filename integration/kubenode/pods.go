package kubenode

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lustre-agent/lustre-agent/integration/lab"
)

// Pod returns a pod that exists.
func (c *Cluster) Pod(t testing.TB, namespace, name string) *corev1.Pod {
	t.Helper()
	pod, err := c.Client.CoreV1().Pods(namespace).Get(t.Context(), name, metav1.GetOptions{})
	lab.Check(t, err)
	return pod
}

// AwaitPod waits until the pod is in this phase, and returns it.
func (c *Cluster) AwaitPod(t testing.TB, namespace, name string, phase corev1.PodPhase) (pod *corev1.Pod) {
	t.Helper()
	lab.Eventually(t, func(ctx context.Context) (err error) {
		if pod, err = c.Client.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{}); err != nil || pod.Status.Phase == phase {
			return err
		}
		err = fmt.Errorf("pod %s/%s is %s, not %s: %v %v", namespace, name, pod.Status.Phase, phase, pod.Status.Conditions, pod.Status.ContainerStatuses)
		if pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded {
			t.Fatalf("%v\nits log:\n%s", err, c.PodLog(t, namespace, name))
		}
		return err
	})
	return pod
}

// DeletePod deletes a pod gracefully, and waits until the kubelet has finished with it.
func (c *Cluster) DeletePod(t testing.TB, namespace, name string) {
	t.Helper()
	pods := c.Client.CoreV1().Pods(namespace)
	lab.Check(t, pods.Delete(t.Context(), name, metav1.DeleteOptions{}))
	lab.Eventually(t, func(ctx context.Context) error {
		pod, err := pods.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		if err == nil {
			err = fmt.Errorf("pod %s/%s is still terminating: %v", namespace, name, pod.Status.ContainerStatuses)
		}
		return err
	})
}

// PodLog returns the log of a pod that has one container.
func (c *Cluster) PodLog(t testing.TB, namespace, name string) string {
	t.Helper()
	log, err := c.Client.CoreV1().Pods(namespace).GetLogs(name, &corev1.PodLogOptions{}).DoRaw(t.Context())
	lab.Check(t, err)
	return string(log)
}

// Exec runs a script with `sh -e` in a pod of [WorkloadImage]. The error of a script that fails quotes its standard error.
func (c *Cluster) Exec(namespace, pod, script string) (string, error) {
	out, err := c.Kubectl("exec", "--namespace", namespace, pod, "--", "/bin/sh", "-ec", script)
	return strings.TrimSpace(out), err
}
