package mount

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/host"
	"github.com/lustre-agent/lustre-agent/agent/isolate"
)

// slowProbe is far longer than a server that works takes to answer.
const slowProbe = time.Second

var endProbesCall = isolate.Register("end-probes", endProbes)

// EndProbes reports whether an agent's probe keeps the mount at path busy, and kills one whose request has timed out.
// The agent takes that as a probe that failed, which it was about to be.
func (m Mounts) EndProbes(ctx context.Context, path string) (found bool, err error) {
	return endProbesCall.Do(ctx, m.Pool, path, path)
}

func endProbes(path string) (bool, error) {
	probes := slices.DeleteFunc(host.Processes(), func(process host.Process) bool { return !isProbing(process, path) })
	if len(probes) == 0 {
		return false, nil
	}
	time.Sleep(slowProbe)
	for _, process := range probes {
		child, err := os.FindProcess(int(process))
		if err != nil {
			return true, err
		}
		if isProbing(process, path) {
			isolate.Interrupt(child)
		}
		_ = child.Release()
	}
	return true, nil
}

// isProbing reports whether a process is an agent's child that has the mount's root open, and nothing below it.
func isProbing(process host.Process, path string) bool {
	if !process.IsAgentChild() {
		return false
	}
	hasRoot := false
	links, _ := filepath.Glob(process.Path("fd/*"))
	for _, link := range links {
		target, _ := os.Readlink(link)
		if target == path {
			hasRoot = true
		} else if Within(target, path) {
			return false
		}
	}
	return hasRoot
}
