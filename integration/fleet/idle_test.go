package fleet

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/measure"
)

const scratchFile = `
apiVersion: lustre-agent.io/v1
kind: LustreFileSystem
metadata: {name: scratch}
spec: {name: testfs, mgsNids: 10.0.0.1@tcp, mountRoot: /mnt/lustre/scratch}
`

// BenchmarkConnectionCost runs the agent on a simulated node with a cluster, with one file system and with four,
// beside one that reads a file.
func BenchmarkConnectionCost(b *testing.B) {
	const settle, window = 50 * time.Second, 20 * time.Second
	dir := b.TempDir()
	file := filepath.Join(dir, "scratch.yaml")
	check(b, os.WriteFile(file, []byte(scratchFile), 0o600))
	node := create(b, newNode("idle"))
	create(b, newFileSystem("scratch"))
	busyNode := newNode("idle-four")
	busyNode.Labels["pool"] = "four"
	create(b, busyNode)
	for i := 2; i <= 4; i++ {
		fs := newFileSystem(fmt.Sprint("fs", i))
		fs.Spec.MGSNids = fmt.Sprintf("10.0.0.%d@tcp", i)
		fs.Spec.NodeSelector = &metav1.LabelSelector{MatchLabels: busyNode.Labels}
		create(b, fs)
	}
	program := build(b, "lustre-agent")
	pids := map[string]int{}
	for name, flags := range map[string][]string{
		"cluster":      {"--node-name=idle", "--kubeconfig=" + control.Kubeconfig},
		"cluster-four": {"--node-name=idle-four", "--kubeconfig=" + control.Kubeconfig},
		"file":         {"--node-name=idle", "--config=" + file},
	} {
		// Each gets a copy, or they would share its pages and each be charged half.
		// It is written in pieces, as an image is unpacked: after one large write the kernel may map it 2 MiB at a time.
		check(b, exec.Command("dd", "if="+program, "of="+filepath.Join(dir, name), "bs=32K").Run())
		check(b, os.Chmod(filepath.Join(dir, name), 0o700))
		agent := exec.Command(filepath.Join(dir, name), append([]string{"run", "--simulate", "--listen=127.0.0.1:0"}, flags...)...)
		startProgram(b, agent)
		pids[name] = agent.Process.Pid
	}
	awaitReason(b, node, snapshot.Mounted)
	await(b, busyNode, "want four file systems", func(n *corev1.Node) bool { return n.Labels[v1.LabelFileSystemPrefix+"fs4"] != "" })
	awaitReason(b, busyNode, snapshot.Mounted)
	time.Sleep(settle)
	memory, share := map[string]measure.Series{}, map[string]measure.Series{}
	for range 5 {
		before := map[string]time.Duration{}
		for name, pid := range pids {
			before[name] = cpuTime(b, pid)
		}
		time.Sleep(window)
		for name, pid := range pids {
			share[name] = append(share[name], 100*float64(cpuTime(b, pid)-before[name])/float64(window))
			memory[name] = append(memory[name], mebibytes(b, pid, "smaps_rollup", "Pss:"))
		}
	}
	for name := range pids {
		memory[name].Report(b, name+"-PSS-MiB")
		share[name].Report(b, name+"-%core")
	}
}

func cpuTime(b *testing.B, pid int) (total time.Duration) {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	check(b, err)
	if len(threads) == 0 {
		b.Fatal("this kernel has no schedstat")
	}
	for _, path := range threads {
		text, err := os.ReadFile(path)
		check(b, err)
		running, err := strconv.ParseInt(strings.Fields(string(text))[0], 10, 64)
		check(b, err)
		total += time.Duration(running)
	}
	return total
}

func mebibytes(b *testing.B, pid int, file, field string) float64 {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	check(b, err)
	words := strings.Fields(string(text))
	kib, err := strconv.ParseFloat(words[slices.Index(words, field)+1], 64)
	check(b, err)
	return kib / 1024
}
