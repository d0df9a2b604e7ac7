// Command guestd runs inside the lab's guests: first as the initramfs's init, then as the service that runs commands.
package main

import (
	"log"
	"os"
)

func main() {
	run := serve
	if os.Getpid() == 1 {
		run = switchRoot
	}
	log.Fatal(run())
}
