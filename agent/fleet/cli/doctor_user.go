package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"

	"github.com/lustre-agent/lustre-agent/agent/doctor"
	"github.com/lustre-agent/lustre-agent/agent/kube/report"
)

// diagnoseAsUser runs the node's own doctor in the agent's pod.
// The agent's port will not do: anyone may reach that, so nothing there asks a server.
func (c *cluster) diagnoseAsUser(ctx context.Context, node *corev1.Node, uid uint32, shared *pflag.FlagSet) (doctor.Report, error) {
	var diagnosis doctor.Report
	said, err := report.Read(node)
	if err == nil && said.Namespace == "" {
		return diagnosis, fmt.Errorf("the agent on %s runs outside a pod; run 'lustre-agent doctor --uid %d' there", node.Name, uid)
	}
	pod, err := c.runningAgentPod(ctx, said.Namespace, node)
	if err != nil {
		return diagnosis, err
	}
	inPod := []string{"exec", "--namespace", pod.Namespace, pod.Name, "--", "/lustre-agent", "doctor", fmt.Sprint("--uid=", uid), "--output=json"}
	kubectl := exec.CommandContext(ctx, "kubectl", append(connectionFlags(shared), inPod...)...)
	var complaint bytes.Buffer
	kubectl.Stderr = &complaint
	// A broken link makes the command fail too, so what it printed decides.
	out, err := kubectl.Output()
	if json.Unmarshal(out, &diagnosis) == nil && len(diagnosis.Links) > 0 {
		return diagnosis, nil
	}
	cause := strings.TrimSpace(complaint.String())
	if cause == "" && err != nil {
		cause = err.Error()
	}
	return diagnosis, fmt.Errorf("'kubectl %s' gave no diagnosis: %s", strings.Join(inPod, " "), cause)
}

// connectionFlags repeats the flags that chose the cluster and the user. They have kubectl's names.
func connectionFlags(shared *pflag.FlagSet) (args []string) {
	shared.VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed || flag.Name == "output" || flag.Name == "namespace" {
			return
		}
		values := []string{flag.Value.String()}
		if list, isList := flag.Value.(pflag.SliceValue); isList {
			values = list.GetSlice()
		}
		for _, value := range values {
			args = append(args, "--"+flag.Name+"="+value)
		}
	})
	return args
}
