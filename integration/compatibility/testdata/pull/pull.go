// Command pull has the module stage pull an image into its cache, and ends before anything is loaded.
// It is compiled against each version, so it may use only names that the first release exported.
//
//	pull IMAGE
package main

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/modules"
)

func main() {
	manager := modules.New(modules.Options{StateDir: "/var/lib/lustre-agent"})
	wanted := modules.Wanted{Bundles: os.Args[1:]}
	aboutToLoad := func([]string) error {
		os.Exit(0)
		return nil
	}
	var result modules.Result
	for range 200 {
		result = manager.Ensure(context.Background(), wanted, modules.Network, aboutToLoad)
		time.Sleep(time.Second)
	}
	log.Fatal(result.Message)
}
