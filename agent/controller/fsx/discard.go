package fsx

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/fsx/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/lustre-agent/lustre-agent/internal/events"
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

// abandon cleans up after a claim that went before it got its volume. What it keeps is an orphan once the order has gone.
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

// discard deletes what was made for an order, and reports what it must keep. It returns what is still being deleted.
func (p provisioner) discard(ctx context.Context, o *order) (remaining []*types.FileSystem, err error) {
	made, err := p.fileSystemsOf(ctx, o)
	if err != nil {
		return nil, err
	}
	for _, fs := range made {
		id := aws.ToString(fs.FileSystemId)
		if cause := o.causeToKeep(fs); cause != "" {
			kept := events.Warning(reasonKept,
				"%s was made for claim %s/%s and is not deleted, because %s; if no cluster uses it, delete it or attach it by ID",
				id, o.Claim.Namespace, o.Claim.Name, cause)
			if err := p.events.Send(ctx, o.reference(), kept); err != nil {
				return nil, err
			}
			continue
		}
		if err := p.checkUnattached(ctx, id, aws.ToString(fs.DNSName), ""); err != nil {
			return nil, err
		}
		if err := p.cloud.delete(ctx, fs, p.ownerFor(o.volumeName())); err != nil {
			return nil, err
		}
		remaining = append(remaining, fs)
	}
	return remaining, nil
}

// causeToKeep returns "" if the order may delete the file system.
func (o *order) causeToKeep(fs *types.FileSystem) string {
	switch {
	case fs.Lifecycle == types.FileSystemLifecycleDeleting:
		return ""
	case !o.isOwned():
		return "its order was restored or copied, or has no proof that it is the original"
	case tagValue(fs, tagDelivered) != "":
		// The order is older than the delivery, as after a restore of etcd.
		return "its tag " + tagDelivered + " shows that it has had a volume"
	case o.ReclaimPolicy == corev1.PersistentVolumeReclaimRetain && o.Failure == "":
		return "its reclaim policy is Retain"
	}
	return ""
}

// fileSystemsOf returns those that have an order's tags, and the one that it names, which may not be listed yet.
func (p provisioner) fileSystemsOf(ctx context.Context, o *order) ([]*types.FileSystem, error) {
	made, err := p.madeFor(ctx, o)
	listed := slices.ContainsFunc(made, func(fs *types.FileSystem) bool { return aws.ToString(fs.FileSystemId) == o.FileSystemID })
	if err != nil || o.FileSystemID == "" || listed {
		return made, err
	}
	fs, err := p.cloud.describe(ctx, o.FileSystemID)
	if fs != nil {
		made = append(made, fs)
	}
	return made, err
}
