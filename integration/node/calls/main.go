// Command calls makes one of the agent's kernel calls by itself, on a guest that has one mount of testfs.
//
//	calls bind SOURCE FROM PATH
//	calls unwritten|flush|deactivated
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/mount"
)

func main() {
	isolate.ServeIfChild()
	pool := isolate.NewPool(isolate.Options{})
	err := call(context.Background(), pool, os.Args[1], os.Args[2:])
	pool.Close()
	if err != nil {
		log.Fatal(err)
	}
}

func call(ctx context.Context, pool *isolate.Pool, name string, args []string) error {
	if name == "bind" {
		_, err := mount.Mounts{Pool: pool}.Mount(ctx, mount.Request{Source: args[0], From: args[1], Path: args[2]})
		return err
	}
	clients := lustre.Clients{Pool: pool}
	instance, err := clients.Identify(ctx, lustre.Mount{Instance: lustre.Instance{FSName: "testfs"}}, nil)
	if err != nil {
		return err
	}
	m := lustre.Mount{Instance: instance}
	switch name {
	case "flush":
		return clients.Flush(ctx, m)
	case "unwritten":
		bytes, err := clients.Unwritten(ctx, m)
		fmt.Println(bytes)
		return err
	case "deactivated":
		client, err := clients.Read(ctx, m, false)
		for _, target := range client.Imports {
			if target.Deactivated {
				fmt.Println(target.Target)
			}
		}
		return err
	}
	return fmt.Errorf("there is no call named %q", name)
}
