package fleet

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lustre-agent/lustre-agent/integration/cluster"
)

const doctorUserObjects = `
apiVersion: v1
kind: Node
metadata: {name: worker}
---
apiVersion: v1
kind: Pod
metadata:
  name: agent
  labels: {app.kubernetes.io/name: lustre-agent, app.kubernetes.io/component: node}
spec:
  nodeName: worker
  containers: [{name: agent, image: agent}]
`

// No kubelet runs here, so a script stands in for kubectl. It runs the command for the pod on a simulated node.
func TestDoctorTriesAUIDInTheAgentsPod(t *testing.T) {
	c := cluster.Start(t, cluster.Options{})
	check(t, c.Apply(doctorUserObjects))
	_, err := c.Kubectl("patch", "pod", "agent", "--subresource=status", "--type=merge", `--patch={"status":{"phase":"Running"}}`)
	check(t, err)
	program := build(t, "lustre-agent")
	dir := t.TempDir()
	const resource = `{apiVersion: lustre-agent.io/v1, kind: LustreFileSystem, metadata: {name: scratch},
  spec: {source: "10.0.0.1@tcp:/testfs", mountRoot: /mnt/lustre/scratch}}`
	check(t, os.WriteFile(filepath.Join(dir, "fs.yaml"), []byte("---\n"+resource), 0o600))
	script := "#!/bin/sh\necho \"$*\" >" + dir + "/asked\nshift 7\nexec " + program + " \"$@\" --simulate --config " + dir + "/fs.yaml\n"
	check(t, os.WriteFile(filepath.Join(dir, "kubectl"), []byte(script), 0o700))

	doctor := c.Command(program, "fleet", "doctor", "worker", "--uid", "1500", "--request-timeout=50s")
	doctor.Env = append(doctor.Env, "PATH="+dir)
	out, _ := doctor.CombinedOutput()
	if doctor.ProcessState.ExitCode() != 1 || !strings.Contains(string(out), "a simulated node has no users") {
		t.Errorf("%s:\n%s", doctor.ProcessState, out)
	}
	const want = "--request-timeout=50s exec --namespace default agent -- /lustre-agent doctor --uid=1500 --output=json\n"
	if asked, err := os.ReadFile(filepath.Join(dir, "asked")); string(asked) != want {
		t.Errorf("kubectl got %q (%v); want %q", asked, err, want)
	}
}
