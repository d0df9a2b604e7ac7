// Command stage runs the agent's module stage alone, as the node's loop would, and prints the result as JSON.
// The stand-in modules have no LNet to configure, so the agent itself would stop after the first layer.
// Modules that load count as having had a healthy mount.
//
//	stage ensure|plan|upgrade|unload|await-pending WANTED-AS-JSON
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/agent/modules"
)

const stateDir, ownedFile = "/var/lib/lustre-agent", "/run/owned-modules"

const pollInterval = 200 * time.Millisecond

func main() {
	isolate.ServeIfChild()
	var wanted modules.Wanted
	if len(os.Args) != 3 || json.Unmarshal([]byte(os.Args[2]), &wanted) != nil {
		log.Fatal("usage: stage ensure|plan|upgrade|unload|await-pending WANTED-AS-JSON")
	}
	pool := isolate.NewPool(isolate.Options{MountNamespace: "/proc/1/ns/mnt"})
	defer pool.Close()
	ctx, manager := context.Background(), modules.New(modules.Options{HostRoot: "/proc/1/root", StateDir: stateDir, Pool: pool})
	defer manager.Close()

	var result modules.Result
	switch os.Args[1] {
	case "plan":
		result = manager.Plan(ctx, wanted, modules.Client)
	case "unload":
		unload(ctx, manager, modules.Client, modules.Network)
	case "upgrade":
		if result = ensure(ctx, manager, wanted); result.Pending != nil && !result.Pending.Failed && !result.Pending.Adopted {
			unload(ctx, manager, modules.Client, modules.Network)
			result = ensure(ctx, manager, wanted)
		}
	case "await-pending":
		for result = ensure(ctx, manager, wanted); result.Pending == nil; result = ensure(ctx, manager, wanted) {
			time.Sleep(pollInterval)
		}
	default:
		result = ensure(ctx, manager, wanted)
	}
	check(json.NewEncoder(os.Stdout).Encode(result))
}

func ensure(ctx context.Context, manager *modules.Manager, wanted modules.Wanted) modules.Result {
	for {
		network := manager.Ensure(ctx, wanted, modules.Network, own)
		if strings.HasPrefix(network.Message, "pulling ") {
			time.Sleep(pollInterval)
			continue
		}
		if !network.Ready {
			return network
		}
		client := manager.Ensure(ctx, wanted, modules.Client, own)
		if client.Ready {
			manager.Confirm(ctx)
		}
		if !client.Restart {
			client.Loaded = append(network.Loaded, client.Loaded...)
			return client
		}
		unload(ctx, manager, modules.Network)
	}
}

func own(names []string) error {
	earlier, _ := os.ReadFile(ownedFile) // There is none at first.
	return os.WriteFile(ownedFile, fmt.Appendln(earlier, strings.Join(names, " ")), 0o600)
}

func unload(ctx context.Context, manager *modules.Manager, layers ...modules.Layer) {
	owned, _ := os.ReadFile(ownedFile) // There is none at first.
	for _, layer := range layers {
		_, err := manager.Unload(ctx, layer, strings.Fields(string(owned)))
		check(err)
	}
	check(os.RemoveAll(ownedFile))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
