package snapshot

import (
	"testing"
	"time"
)

func TestOnlyWhatMovesOnAHealthyNodeIsNoNews(t *testing.T) {
	healthy := func() *Node {
		return &Node{FileSystems: []FileSystem{{Name: "home", Targets: []Target{{State: TargetUp}}}}}
	}
	for name, tt := range map[string]struct {
		change func(*Node)
		news   bool
	}{
		"time":           {func(n *Node) { n.Time = time.Now() }, false},
		"counts":         {func(n *Node) { n.LNet.Traffic.SentBytes++; n.FileSystems[0].Counters.Probes++ }, false},
		"an idle target": {func(n *Node) { n.FileSystems[0].Targets[0].State = TargetIdle }, false},
		"a lost target":  {func(n *Node) { n.FileSystems[0].Targets[0].State = TargetLost }, true},
		"a pod":          {func(n *Node) { n.FileSystems[0].Pods = []string{"a/b"} }, false},
		"an event":       {func(n *Node) { n.Events = []Event{{Seq: 1}} }, true},
		"a stranger":     {func(n *Node) { n.Foreign = []FileSystem{{}} }, true},
	} {
		changed := healthy()
		if tt.change(changed); changed.SaysSameAs(healthy()) == tt.news {
			t.Errorf("%s: news is %t; want %t", name, !tt.news, tt.news)
		}
	}
}
