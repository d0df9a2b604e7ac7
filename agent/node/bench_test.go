package node_test

import (
	"context"
	"fmt"
	"testing"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/config"
	"github.com/lustre-agent/lustre-agent/agent/node"
	"github.com/lustre-agent/lustre-agent/agent/sim"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

// BenchmarkTurn wakes the loop with news, and waits until it has judged every target and made a snapshot.
func BenchmarkTurn(b *testing.B) {
	for _, osts := range []int{200, 2000} {
		b.Run(fmt.Sprint("osts=", osts), func(b *testing.B) {
			world, dir := sim.InMemory(), b.TempDir()
			if err := world.Change(func(s *sim.State) { s.OSTs = osts }); err != nil {
				b.Fatal(err)
			}
			agent := node.New(node.Options{Host: world.Host(), Dirs: state.Dirs{Lasting: dir, Run: dir}})
			agent.SetConfig(config.Set{FileSystems: []v1.LustreFileSystem{fileSystem("a", mgs)}})
			if err := agent.Converge(b.Context()); err != nil {
				b.Fatal(err)
			}
			// One that only observes writes no status file, which would be most of the time.
			agent = node.New(node.Options{Host: world.Host(), Dirs: state.Dirs{Lasting: dir, Run: dir}, ObserveOnly: true})
			ctx, cancel := context.WithCancel(b.Context())
			defer cancel()
			news := agent.Subscribe()
			go func() { _ = agent.Run(ctx) }()
			for <-news; !agent.Snapshot().Ready; {
				<-news
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				agent.SetUses([]node.Use{{FileSystem: "a", Pod: fmt.Sprint(i)}})
				<-news
			}
		})
	}
}
