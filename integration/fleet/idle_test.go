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

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/measure"
)

const scratchFile = `
apiVersion: lustre-agent.io/v1
kind: LustreFileSystem
metadata: {name: scratch}
spec: {name: testfs, mgsNids: 10.0.0.1@tcp, mountRoot: /mnt/lustre/scratch}
`

// BenchmarkConnectionCost runs the agent on a simulated node with a cluster, beside one that reads a file.
func BenchmarkConnectionCost(b *testing.B) {
	const settle, window = 50 * time.Second, 20 * time.Second
	dir := b.TempDir()
	file := filepath.Join(dir, "scratch.yaml")
	check(b, os.WriteFile(file, []byte(scratchFile), 0o600))
	node := create(b, newNode("idle"))
	create(b, newFileSystem("scratch"))
	program := build(b, "lustre-agent")
	pids := map[string]int{}
	for name, source := range map[string]string{"cluster": "--kubeconfig=" + control.Kubeconfig, "file": "--config=" + file} {
		// Each gets a copy, or they would share its pages and each be charged half.
		// It is written in pieces, as an image is unpacked: after one large write the kernel may map it 2 MiB at a time.
		check(b, exec.Command("dd", "if="+program, "of="+filepath.Join(dir, name), "bs=32K").Run())
		check(b, os.Chmod(filepath.Join(dir, name), 0o700))
		agent := exec.Command(filepath.Join(dir, name), "run", "--simulate", "--node-name=idle", "--listen=127.0.0.1:0", source)
		startProgram(b, agent)
		pids[name] = agent.Process.Pid
	}
	awaitReason(b, node, snapshot.Mounted)
	time.Sleep(settle)
	memory, share := map[string]measure.Series{}, map[string]measure.Series{}
	for range 5 {
		before := map[string]time.Duration{"cluster": cpuTime(b, pids["cluster"]), "file": cpuTime(b, pids["file"])}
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
