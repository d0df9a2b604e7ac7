package fsx

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/fsx/types"

	"github.com/lustre-agent/lustre-agent/internal/events"
)

// link is a file system's tie to S3, made by an import path or by an association.
type link struct {
	name      string
	lifecycle types.DataRepositoryLifecycle
	failure   *types.DataRepositoryFailureDetails
}

// awaitImportPath returns no note if the file system has no import path, or once that works.
func (p provisioner) awaitImportPath(ctx context.Context, o *order, fs *types.FileSystem) (note, error) {
	repository := fs.LustreConfiguration.DataRepositoryConfiguration
	if repository == nil {
		return note{}, nil
	}
	return p.awaitLink(ctx, o, link{
		name:      fmt.Sprintf("the link from %s to %s", o.FileSystemID, aws.ToString(repository.ImportPath)),
		lifecycle: repository.Lifecycle,
		failure:   repository.FailureDetails,
	})
}

// awaitAssociation returns no note once the association works and its objects are listed.
func (p provisioner) awaitAssociation(ctx context.Context, o *order, parsed parameters, tags []types.Tag) (note, error) {
	association, err := p.cloud.associate(ctx, parsed.associationRequest(o.FileSystemID, tags))
	if failure, ok := errors.AsType[*cloudError](err); ok && failure.refused {
		return o.billedNote(failure.reason, "it cannot be linked to %s: %s", parsed.importPath, failure), nil
	}
	if err != nil {
		return note{}, err
	}
	id := aws.ToString(association.AssociationId)
	n, err := p.awaitLink(ctx, o, link{
		name:      fmt.Sprintf("the link %s from %s to %s", id, o.FileSystemID, parsed.importPath),
		lifecycle: association.Lifecycle,
		failure:   association.FailureDetails,
	})
	if err != nil || n.Reason != "" {
		return n, err
	}
	return p.awaitImport(ctx, o, parsed.importPath)
}

// awaitLink returns no note once the link works.
func (p provisioner) awaitLink(ctx context.Context, o *order, l link) (note, error) {
	cause := causeOf(l.failure)
	switch l.lifecycle {
	case types.DataRepositoryLifecycleAvailable:
		return note{}, nil
	case types.DataRepositoryLifecycleFailed:
		return p.giveUp(ctx, o, l.name+" has failed for good: "+cause)
	case types.DataRepositoryLifecycleMisconfigured:
		return o.billedNote(reasonMisconfigured, "%s is MISCONFIGURED: %s", l.name, cause), nil
	default:
		return progress(reasonLinking, "FSx is creating %s", l.name), nil
	}
}

func causeOf(failure *types.DataRepositoryFailureDetails) string {
	if failure == nil {
		return "FSx gives no cause"
	}
	return aws.ToString(failure.Message)
}

// billedNote is the warning for a problem that lasts until someone mends it.
// The cost comes first, where it is never cut off.
func (o *order) billedNote(reason, format string, args ...any) note {
	problem := fmt.Sprintf(format, args...)
	return warning(reason, "%s exists and costs money until you delete the claim, and %s", o.FileSystemID, problem)
}

// awaitImport keeps a job from starting on half of its files.
func (p provisioner) awaitImport(ctx context.Context, o *order, path string) (note, error) {
	task, err := p.cloud.firstImport(ctx, o.FileSystemID)
	if err != nil {
		return note{}, err
	}
	if task == nil {
		return p.awaitImportTask(ctx, o, path)
	}
	switch task.Lifecycle {
	case types.DataRepositoryTaskLifecyclePending, types.DataRepositoryTaskLifecycleExecuting:
		return progress(reasonLinking, "FSx is listing the objects of %s in %s", path, o.FileSystemID), nil
	case types.DataRepositoryTaskLifecycleSucceeded:
	default:
		// One object with an unusable name fails the task, and the rest are still there.
		p.events.PostTo(ctx, o.Claim, events.Warning(reasonImportIncomplete, "%s may lack objects of %s: the import %s is %s; see `aws fsx describe-data-repository-tasks`",
			o.FileSystemID, path, aws.ToString(task.TaskId), task.Lifecycle))
	}
	return note{}, nil
}

// awaitImportTask waits a while for a task that FSx has been asked for, but starts only some time after the association.
func (p provisioner) awaitImportTask(ctx context.Context, o *order, path string) (note, error) {
	waiting := progress(reasonLinking, "FSx has yet to start listing the objects of %s in %s", path, o.FileSystemID)
	if o.LinkedAt.IsZero() {
		o.LinkedAt = time.Now()
		return waiting, p.saveOrder(ctx, o)
	}
	if time.Since(o.LinkedAt) < p.pace.settle() {
		return waiting, nil
	}
	p.events.PostTo(ctx, o.Claim, events.Warning(reasonImportIncomplete,
		"%s may lack objects of %s: FSx shows no import task after %s; "+
			"if files are missing, start one with `aws fsx create-data-repository-task`",
		o.FileSystemID, path, p.pace.settle()))
	return note{}, nil
}
