// Command plugin runs the CSI plugin alone, with a tmpfs for the file system "scratch".
// It is compiled against each version, so it may use only names that the first release exported.
//
//	plugin serve|list KUBELET-DIR STATE-DIR MOUNT
//
// "list" prints the uses that the records in STATE-DIR tell of, and ends.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/csi"
	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/agent/node"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func main() {
	isolate.ServeIfChild()
	action, kubeletDir, stateDir, mount := os.Args[1], os.Args[2], os.Args[3], os.Args[4]
	scratch := snapshot.FileSystem{
		Name: "scratch", Verdict: snapshot.Verdict{Ready: true}, Mounted: true, Path: mount, Options: []string{"ro"},
	}
	pool := isolate.NewPool(isolate.Options{})
	defer pool.Close()
	plugin := csi.New(csi.Options{
		NodeName: "node", HostRoot: "/", KubeletDir: kubeletDir, StateDir: stateDir, MountType: "tmpfs",
		Pool: pool, Log: slog.Default(),
		Snapshot: func() *snapshot.Node {
			return &snapshot.Node{Settled: true, FileSystems: []snapshot.FileSystem{scratch}}
		},
		Resource: func(string) (v1.LustreFileSystem, bool) { return v1.LustreFileSystem{}, true },
		SetUses: func(uses []node.Use) {
			for _, use := range uses {
				fmt.Printf("%s readOnly=%t %s %s\n", use.FileSystem, use.ReadOnly, use.Pod, use.PodUID)
			}
		},
	})
	if action == "serve" {
		plugin.Run(context.Background())
	}
}
