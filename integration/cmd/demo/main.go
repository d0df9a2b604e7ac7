// Command demo takes the agent through bring-up, an outage and recovery: on its simulated node, or with LUSTRE_DIST on real Lustre.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
)

func main() {
	keep := flag.Bool("keep", false, "leave the agent running at the end, until Ctrl-C")
	flag.Parse()
	if err := run(*keep); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(keep bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	prepare := simulatedStage
	if os.Getenv("LUSTRE_DIST") != "" {
		prepare = realStage
	}
	s, err := prepare(ctx, filepath.Join(filepath.Dir(self), "lustre-agent"))
	if s.close != nil {
		defer s.close()
	}
	if err != nil {
		return err
	}
	if err := s.play(ctx); err != nil {
		return fmt.Errorf("%w\nthe agent's log:\n%s", err, s.node.Log())
	}
	if keep {
		fmt.Println("\nThe agent is still running. Ctrl-C ends it.")
		<-ctx.Done()
	} else {
		fmt.Println("\nDone, and all cleaned up. `bin/demo -keep` leaves the agent running, so that you can read its pages yourself.")
	}
	return nil
}
