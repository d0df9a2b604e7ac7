//go:build kernel || lustre

package workloads

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/lustre-agent/lustre-agent/integration/cluster"
	"github.com/lustre-agent/lustre-agent/integration/lab"
)

// awaitWhy repeats "kubectl lustre why" until it says all the words.
func (s site) awaitWhy(t *testing.T, pod string, words ...string) {
	t.Helper()
	s.awaitWhyAs(t, s.Kubeconfig, pod, words...)
}

// awaitWhyAs is awaitWhy with another user's kubeconfig.
func (s site) awaitWhyAs(t *testing.T, kubeconfig, pod string, words ...string) {
	t.Helper()
	plugin, err := lab.Build("agent/cmd/kubectl-lustre")
	lab.Check(t, err)
	lab.Eventually(t, func(context.Context) error {
		out, _ := s.Command(plugin, "why", "--kubeconfig", kubeconfig, pod).CombinedOutput() // It exits with 1 when it finds a fault.
		for _, word := range words {
			if !strings.Contains(string(out), word) {
				return fmt.Errorf("why %s does not say %q:\n%s", pod, word, out)
			}
		}
		t.Logf("%s", out)
		return nil
	})
}

// viewerOf returns the kubeconfig of a token that has the role view in one namespace, and nothing more.
func (s site) viewerOf(t *testing.T, namespace string) string {
	s.apply(t, fmt.Sprintf(`{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %[1]s, name: viewer}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: %[1]s, name: viewer},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view},
  subjects: [{kind: ServiceAccount, namespace: %[1]s, name: viewer}]}`, namespace))
	token, err := s.ServiceAccount(namespace, "viewer", "")
	lab.Check(t, err)
	return cluster.WriteKubeconfig(t, token)
}
