// Command bystander is another client of the API server in $KUBECONFIG. It reads one small object ten times a second,
// until its standard input ends. It prints the nanoseconds that each read took, one to a line.
//
// It is a process of its own so that it does not queue behind a benchmark's thousands of goroutines.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/lustre-agent/lustre-agent/agent/kube"
)

func main() {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	log.Fatal(readForever())
}

func readForever() error {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	api, err := kube.NewAPI(config)
	if err != nil {
		return err
	}
	read := func() error {
		return api.Core.Get().Resource("namespaces").Name("default").Do(context.Background()).Error()
	}
	// The first read also connects, so it is not timed.
	err = read()
	for tick := time.Tick(100 * time.Millisecond); err == nil; {
		<-tick
		start := time.Now()
		err = read()
		fmt.Println(time.Since(start).Nanoseconds())
	}
	return err
}
