package csi

import (
	"context"
	"fmt"
	"math"
	"strings"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// NodeGetVolumeStats answers from the snapshot, so a node's pods add no statfs to the servers' load.
func (s nodeService) NodeGetVolumeStats(_ context.Context, request *spec.NodeGetVolumeStatsRequest) (*spec.NodeGetVolumeStatsResponse, error) {
	if request.GetVolumeId() == "" || request.GetVolumePath() == "" {
		return nil, status.Error(codes.InvalidArgument, "the request needs a volume ID and a volume path")
	}
	e := s.ledger.bindAt(request.GetVolumePath())
	if e == nil || e.VolumeID != request.GetVolumeId() {
		return nil, status.Errorf(codes.NotFound, "volume %s is not published at %s", request.GetVolumeId(), request.GetVolumePath())
	}
	node := s.options.Snapshot()
	if node == nil || !node.Settled {
		return nil, status.Error(codes.Unavailable, "the agent has just started")
	}
	return volumeStats(e.FileSystem, node.FileSystem(e.FileSystem)), nil
}

func volumeStats(name string, fs *snapshot.FileSystem) *spec.NodeGetVolumeStatsResponse {
	var capacity snapshot.Capacity
	if fs != nil && fs.Capacity != nil {
		capacity = *fs.Capacity
	}
	return &spec.NodeGetVolumeStatsResponse{
		VolumeCondition: condition(name, fs),
		// The kubelet drops an answer with no usage, and the condition with it.
		Usage: []*spec.VolumeUsage{
			usage(spec.VolumeUsage_BYTES, capacity.Bytes, capacity.AvailableBytes),
			usage(spec.VolumeUsage_INODES, capacity.Inodes, capacity.FreeInodes),
		},
	}
}

func condition(name string, fs *snapshot.FileSystem) *spec.VolumeCondition {
	switch {
	case fs == nil:
		return &spec.VolumeCondition{Abnormal: true, Message: fmt.Sprintf("file system %s is no longer mounted on this node", name)}
	case !fs.Ready:
		// A mount that is being given up still works for the pods that have it.
		leaving := fs.Mounted && (fs.Reason == snapshot.Maintenance || fs.Reason == snapshot.Removing || fs.Reason == snapshot.Upgrading)
		return &spec.VolumeCondition{Abnormal: !leaving, Message: describe(fs)}
	}
	notes := []string{"ready"}
	for _, impairment := range fs.Degraded {
		notes = append(notes, fmt.Sprintf("%s: %s", impairment.Reason, impairment.Message))
	}
	return &spec.VolumeCondition{Message: strings.Join(notes, "; ")}
}

func usage(unit spec.VolumeUsage_Unit, total, free uint64) *spec.VolumeUsage {
	total = min(total, math.MaxInt64)
	free = min(free, total)
	return &spec.VolumeUsage{Unit: unit, Total: int64(total), Available: int64(free), Used: int64(total - free)}
}
