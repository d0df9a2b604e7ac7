package node_test

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/config"
	"github.com/lustre-agent/lustre-agent/agent/node"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/sim"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

// BenchmarkTurn wakes the loop, and waits until it has judged every target and made a snapshot.
func BenchmarkTurn(b *testing.B) {
	for _, osts := range []int{200, 2000} {
		b.Run(fmt.Sprint("osts=", osts), func(b *testing.B) {
			world, dir := sim.InMemory(), b.TempDir()
			if err := world.Change(func(s *sim.State) { s.OSTs = osts }); err != nil {
				b.Fatal(err)
			}
			agent := node.New(node.Options{Host: world.Host(), Dirs: state.Dirs{Lasting: dir, Run: dir}})
			agent.SetConfig(config.Set{FileSystems: []v1.LustreFileSystem{fileSystem("a", mgs)}})
			ctx, cancel := context.WithCancel(b.Context())
			news := agent.Subscribe()
			var running sync.WaitGroup
			running.Go(func() { _ = agent.Run(ctx) })
			defer running.Wait()
			defer cancel()
			for <-news; !agent.Snapshot().Ready; {
				<-news
			}
			b.ReportAllocs()
			for b.Loop() {
				before := agent.Snapshot()
				// This wakes the loop at once. News of pods would wait for more to gather.
				agent.SetCrowds(map[string]plan.Crowd{})
				for agent.Snapshot() == before {
					runtime.Gosched()
				}
			}
		})
	}
}
