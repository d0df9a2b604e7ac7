package fleet

import (
	"bytes"
	"os/exec"
	"testing"

	"github.com/lustre-agent/lustre-agent/integration/cluster"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/measure"
)

// startBystander has an ordinary user, subject to the server's queueing, time reads until stop is called.
func startBystander(b *testing.B) (stop func() measure.Series) {
	config, err := control.User("bystander")
	check(b, err)
	program, err := lab.Build("integration/cmd/bystander")
	check(b, err)

	var output bytes.Buffer
	cmd := exec.Command(program)
	cmd.Env = []string{"KUBECONFIG=" + cluster.WriteKubeconfig(b, config)}
	cmd.Stdout = &output
	input, err := cmd.StdinPipe()
	check(b, err)
	startProgram(b, cmd)
	return func() measure.Series {
		check(b, input.Close())
		if err := cmd.Wait(); err != nil {
			b.Fatalf("a bystander was not served: %v", err)
		}
		reads, err := measure.ParseDurations(output.String())
		check(b, err)
		return reads
	}
}
