package snapshot

import (
	"reflect"
	"slices"
	"time"
)

// SaysSameAs reports whether two snapshots differ at most in what moves on a healthy node: time, counts, pods and idle targets.
func (n *Node) SaysSameAs(other *Node) bool {
	a, b := *n, *other
	for _, node := range []*Node{&a, &b} {
		node.Time, node.LNet.Traffic, node.FileSystems, node.Foreign = time.Time{}, Traffic{}, nil, nil
	}
	return reflect.DeepEqual(&a, &b) &&
		slices.EqualFunc(n.FileSystems, other.FileSystems, saySame) && slices.EqualFunc(n.Foreign, other.Foreign, saySame)
}

func saySame(a, b FileSystem) bool {
	works := func(t Target) bool { return t.State == TargetUp || t.State == TargetIdle }
	sameTargets := slices.EqualFunc(a.Targets, b.Targets, func(x, y Target) bool { return x.State == y.State || works(x) && works(y) })
	for _, fs := range []*FileSystem{&a, &b} {
		fs.Targets, fs.Pods, fs.Capacity, fs.IO, fs.Counters = nil, nil, nil, nil, Counters{}
		fs.Requests = nil
	}
	return sameTargets && reflect.DeepEqual(&a, &b)
}
