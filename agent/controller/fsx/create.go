package fsx

import (
	"cmp"
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/fsx/types"

	"github.com/lustre-agent/lustre-agent/internal/provision"
)

const maxAttempts = 3

// fulfil takes an order one step on.
func (p provisioner) fulfil(ctx context.Context, s state) (note, error) {
	o := s.order
	awaited := provision.AwaitsVolume(s.claim)
	if awaited && !o.isOwned() {
		if err := p.stampOrder(ctx, o); err != nil {
			return note{}, err
		}
	}
	// Once nodes could have mounted the file system it may hold data. From then
	// on only its volume's reclaim policy deletes it, even if the claim has gone.
	resource, err := findResource(ctx, p.live, o.volumeName())
	switch {
	case err != nil:
		return note{}, err
	case o.isOwned() && resource != nil && idOf(resource) != "":
		o.FileSystemID = idOf(resource)
		return p.deliver(ctx, o)
	case !awaited:
		return p.abandon(ctx, o)
	case o.Failure != "":
		return p.startOver(ctx, s)
	case o.Refused:
		var n note
		if o, n, err = p.takeOrder(ctx, s.claim, o); o == nil {
			return n, err
		}
	}

	parsed := o.parameters()
	tags := p.ownerFor(o.volumeName()).tags(o.Claim.Namespace+"/"+o.Claim.Name, parsed.tags)
	if o.FileSystemID == "" {
		if err := p.findOrCreate(ctx, o, parsed, tags); err != nil {
			return note{}, err
		}
	}
	if n, err := p.awaitCreation(ctx, o, parsed); err != nil || n.Reason != "" {
		return n, err
	}
	if parsed.needsAssociation() {
		if n, err := p.awaitAssociation(ctx, o, parsed, tags); err != nil || n.Reason != "" {
			return n, err
		}
	}
	return p.deliver(ctx, o)
}

// findOrCreate has two guards against a second file system. The token covers a file system that is
// not listed yet, and the tags cover a token that FSx has forgotten.
func (p provisioner) findOrCreate(ctx context.Context, o *order, parsed parameters, tags []types.Tag) error {
	existing, err := p.madeFor(ctx, o)
	if err != nil {
		return err
	}
	var fs *types.FileSystem
	if len(existing) > 0 {
		fs = existing[0]
	} else if fs, err = p.cloud.create(ctx, parsed.createRequest(o.token(), o.CapacityGiB, tags)); err != nil {
		if isRefusal(err) {
			o.Refused = true
			return cmp.Or(p.saveOrder(ctx, o), err)
		}
		return err
	}
	o.FileSystemID, o.CreatedAt = aws.ToString(fs.FileSystemId), time.Now()
	o.CapacityGiB = cmp.Or(aws.ToInt32(fs.StorageCapacity), o.CapacityGiB)
	return p.saveOrder(ctx, o)
}

func (p provisioner) madeFor(ctx context.Context, o *order) ([]*types.FileSystem, error) {
	return p.cloud.list(ctx, func(found owner) bool { return found == p.ownerFor(o.volumeName()) })
}

// awaitCreation returns no note once the file system can be used.
func (p provisioner) awaitCreation(ctx context.Context, o *order, parsed parameters) (note, error) {
	fs, err := p.cloud.describe(ctx, o.FileSystemID)
	creating := progress(reasonCreating, "FSx is creating %s (%s, %d GiB, Lustre %s), which takes some minutes; %d so far",
		o.FileSystemID, parsed.deployment, o.CapacityGiB, parsed.version, int(time.Since(o.CreatedAt).Minutes()))
	switch {
	case err != nil:
		return note{}, err
	case fs == nil && time.Since(o.CreatedAt) < p.pace.settle():
		return creating, nil
	case fs == nil || fs.Lifecycle == types.FileSystemLifecycleDeleting:
		return p.giveUp(ctx, o, o.FileSystemID+" was deleted before it was ready")
	}
	switch found := assess(o.FileSystemID, p.cloud.region, fs); found.Reason {
	case reasonAvailable, reasonUpdating:
		return p.awaitImportPath(ctx, o, fs)
	case reasonCreating:
		return creating, nil
	case reasonFailed:
		return p.giveUp(ctx, o, found.Message)
	default:
		return found.note, nil
	}
}
