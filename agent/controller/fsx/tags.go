package fsx

import (
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/fsx/types"

	"github.com/lustre-agent/lustre-agent/internal/fsxclass"
)

const (
	tagPrefix  = fsxclass.TagPrefix
	tagCluster = tagPrefix + "cluster"
	tagVolume  = tagPrefix + "volume"
	tagClaim   = tagPrefix + "claim"
	// tagDelivered is added before a file system gets its volume. From then on it may hold data.
	tagDelivered = tagPrefix + "delivered"

	maxTagValue = 256
)

// owner is the cluster and volume that a file system was made for.
type owner struct{ cluster, volume string }

func ownerOf(fs *types.FileSystem) owner {
	return owner{cluster: tagValue(fs, tagCluster), volume: tagValue(fs, tagVolume)}
}

func tagValue(fs *types.FileSystem, key string) string {
	for _, tag := range fs.Tags {
		if aws.ToString(tag.Key) == key {
			return aws.ToString(tag.Value)
		}
	}
	return ""
}

// tags are sorted, so that a repeated request is the same request.
func (o owner) tags(claim string, extra map[string]string) []types.Tag {
	claim = claim[:min(len(claim), maxTagValue)]
	all := map[string]string{"Name": claim}
	maps.Copy(all, extra)
	all[tagCluster], all[tagVolume], all[tagClaim] = o.cluster, o.volume, claim
	var tags []types.Tag
	for _, key := range slices.Sorted(maps.Keys(all)) {
		tags = append(tags, types.Tag{Key: &key, Value: aws.String(all[key])})
	}
	return tags
}
