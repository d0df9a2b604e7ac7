package fsx

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/fsx/types"
)

// giveUp ends an attempt whose file system cannot become usable.
func (p provisioner) giveUp(ctx context.Context, o *order, failure string) (note, error) {
	o.Failure, o.FailedAt = failure, time.Now()
	return o.failureNote(), p.saveOrder(ctx, o)
}

func (o *order) failureNote() note {
	next := "it is deleted and another is tried"
	if o.Attempt >= maxAttempts {
		next = "it is deleted; mend the cause, then delete the claim and create it again"
	}
	return warning(reasonFailed, "attempt %d of %d: %s (%s)", o.Attempt, maxAttempts, o.Failure, next)
}

// startOver begins the next attempt once the failed one has left nothing behind.
func (p provisioner) startOver(ctx context.Context, s state) (note, error) {
	o := s.order
	remaining, err := p.discard(ctx, o)
	if err != nil || len(remaining) > 0 || o.Attempt >= maxAttempts || time.Since(o.FailedAt) < p.pace.settle() {
		return o.failureNote(), err
	}
	o.Attempt++
	next, n, err := p.takeOrder(ctx, s.claim, o)
	if next == nil {
		return n, err
	}
	s.order = next
	return p.fulfil(ctx, s)
}

// abandon cleans up after a claim that went before it got its volume.
func (p provisioner) abandon(ctx context.Context, o *order) (note, error) {
	if o.AbandonedAt.IsZero() {
		o.AbandonedAt = time.Now()
		if err := p.saveOrder(ctx, o); err != nil {
			return note{}, err
		}
	}
	remaining, err := p.discard(ctx, o)
	switch {
	case err != nil:
		return note{}, err
	case len(remaining) > 0:
		return progress(reasonDeleting, "claim %s/%s no longer waits for %s, which was never mounted and is being deleted",
			o.Claim.Namespace, o.Claim.Name, aws.ToString(remaining[0].FileSystemId)), nil
	case time.Since(o.AbandonedAt) < p.pace.settle():
		// A request whose reply was lost may still turn into a file system.
		return progress(reasonDeleting, "claim %s/%s has gone; making sure that no file system is left", o.Claim.Namespace, o.Claim.Name), nil
	}
	return note{}, p.removeOrder(ctx, o)
}

// discard deletes what was made for an order and never offered to a node. It returns what is not gone yet.
func (p provisioner) discard(ctx context.Context, o *order) ([]*types.FileSystem, error) {
	remaining, err := p.madeFor(ctx, o)
	if err != nil {
		return nil, err
	}
	listed := slices.ContainsFunc(remaining, func(fs *types.FileSystem) bool { return aws.ToString(fs.FileSystemId) == o.FileSystemID })
	if o.FileSystemID != "" && !listed {
		fs, err := p.cloud.describe(ctx, o.FileSystemID)
		if err != nil {
			return nil, err
		}
		if fs != nil {
			remaining = append(remaining, fs)
		}
	}
	for _, fs := range remaining {
		if err := p.checkUnattached(ctx, aws.ToString(fs.FileSystemId), aws.ToString(fs.DNSName), ""); err != nil {
			return nil, err
		}
		if err := p.cloud.delete(ctx, fs, p.ownerFor(o.volumeName())); err != nil {
			return nil, err
		}
	}
	return remaining, nil
}
