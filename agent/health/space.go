package health

import (
	"maps"
	"slices"

	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// fullRatio is where writes start to fail: a server keeps some room back, and promises more to its clients.
const fullRatio = 0.98

// Capacity sums up a file system's room. A full or read-only target only degrades it, since readers still work.
func Capacity(total lustre.Space, byTarget map[string]lustre.Space) (snapshot.Capacity, []snapshot.Impairment) {
	capacity := snapshot.Capacity{Bytes: total.Bytes, AvailableBytes: total.AvailableBytes, Inodes: total.Inodes, FreeInodes: total.FreeInodes}
	var full, readOnly []string
	for _, name := range slices.Sorted(maps.Keys(byTarget)) {
		space := byTarget[name]
		bytes, inodes := usedShare(space.AvailableBytes, space.Bytes), usedShare(space.FreeInodes, space.Inodes)
		if capacity.FullestTarget == "" || bytes > capacity.FullestRatio {
			capacity.FullestTarget, capacity.FullestRatio = name, bytes
		}
		if capacity.FullestInodesTarget == "" || inodes > capacity.FullestInodesRatio {
			capacity.FullestInodesTarget, capacity.FullestInodesRatio = name, inodes
		}
		if space.Full || max(bytes, inodes) >= fullRatio {
			full = append(full, name)
		}
		if space.ReadOnly {
			readOnly = append(readOnly, name)
		}
	}
	var impairments []snapshot.Impairment
	if len(full) > 0 {
		impairments = append(impairments, snapshot.Impairment{Reason: snapshot.TargetFull, Message: "out of space or inodes: " + List(full)})
	}
	if len(readOnly) > 0 {
		impairments = append(impairments, snapshot.Impairment{Reason: snapshot.ReadOnly, Message: "read-only on the server: " + List(readOnly)})
	}
	return capacity, impairments
}

func usedShare(free, total uint64) float64 {
	if free >= total {
		return 0
	}
	return 1 - float64(free)/float64(total)
}
