package mount

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/lustre-agent/lustre-agent/agent/host"
	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const maxHolders = 64

var holdersCall = isolate.Register("holders", findHolders)

// Holders names who uses the Lustre mount at path: processes with a file or their directory in it,
// and whoever has a bind of it, on the host or in a container. It sends nothing to a server.
func (m Mounts) Holders(ctx context.Context, path string) ([]snapshot.Task, error) {
	return holdersCall.Do(ctx, m.Pool, path, path)
}

func findHolders(path string) ([]snapshot.Task, error) {
	hostTable, err := childTable()
	if err != nil {
		return nil, err
	}
	ours, _ := hostTable.At(path)
	if !ours.IsLustre() {
		return nil, nil
	}
	var holders []snapshot.Task
	for _, bind := range bindsOf(ours, hostTable, hostTable) {
		holders = append(holders, snapshot.Task{Command: "bind at " + bind.Path, PodUID: host.PodUID(bind.Path)})
	}
	hostNamespace, _ := os.Readlink("/proc/thread-self/ns/mnt")
	seen := map[string]bool{hostNamespace: true}
	for _, process := range host.Processes() {
		namespace, _ := os.Readlink(process.Path("ns/mnt"))
		bound := false
		if !seen[namespace] {
			seen[namespace] = true
			table, _ := readTable(process.Path("mountinfo"))
			bound = len(bindsOf(ours, hostTable, table)) > 0
		}
		if (bound || hasFileIn(process, path)) && !process.IsAgentChild() {
			holders = append(holders, process.Task())
		}
	}
	return holders[:min(len(holders), maxHolders)], nil
}

// hasFileIn reads links only. A process's memory map is left alone: reading it waits for a page fault on a dead mount.
func hasFileIn(process host.Process, dir string) bool {
	links, _ := filepath.Glob(process.Path("fd/*"))
	return slices.ContainsFunc(append(links, process.Path("cwd"), process.Path("root"), process.Path("exe")), func(link string) bool {
		target, _ := os.Readlink(link)
		return Within(target, dir)
	})
}
