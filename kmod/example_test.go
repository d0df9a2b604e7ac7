package kmod_test

import (
	"log"

	"github.com/lustre-agent/lustre-agent/kmod"
)

func Example() {
	kernel, err := kmod.RunningKernel("/")
	if err != nil {
		log.Fatal(err)
	}
	config, err := kmod.ReadConfig("/")
	if err != nil {
		log.Fatal(err)
	}
	config.Set("ksocklnd", "credits", "2560")
	client, err := kernel.FindClient(kmod.HostBundle("/"), []string{"ksocklnd"}, config)
	if err != nil {
		log.Fatalf("%s: %v", kmod.AsProblem(err).Reason, err)
	}
	if _, err := kmod.Load(client.Network); err != nil {
		log.Fatal(err)
	}
	// Configure LNet here, or the next modules start it on the first interface.
	if _, err := kmod.Load(client.FileSystem); err != nil {
		log.Fatal(err)
	}
}
