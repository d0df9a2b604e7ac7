package fsx

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/fsx/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/lustre-agent/lustre-agent/internal/events"
)

const (
	// annotationExport on a volume is its class's exportBeforeDelete. The class may be gone by the time it matters.
	annotationExport = "lustre-agent.io/fsx-export-before-delete"
	// annotationExportTask is the ID of the export that began after the last node had unmounted.
	annotationExportTask = "lustre-agent.io/fsx-export-task"
)

// wantsExport takes a mistyped value for true, since the other reading would lose data.
func wantsExport(pv *corev1.PersistentVolume) bool {
	value, given := pv.Annotations[annotationExport]
	wanted, err := strconv.ParseBool(value)
	return given && (wanted || err != nil)
}

// forgetExport is for whenever files may be written that the recorded export would miss.
func (p provisioner) forgetExport(ctx context.Context, pv *corev1.PersistentVolume) error {
	return annotate(ctx, p.client, pv, annotationExportTask, "")
}

// export returns no note once S3 has every file of a file system that nothing mounts.
func (p provisioner) export(ctx context.Context, pv *corev1.PersistentVolume, fs *types.FileSystem) (note, error) {
	n, err := p.advanceExport(ctx, pv, fs)
	if isRefusal(err) {
		return exportFailed(fs, err.Error()), nil
	}
	return n, err
}

// exportFailed puts the cause last, where a long one cuts nothing else off.
func exportFailed(fs *types.FileSystem, cause string) note {
	return warning(reasonExportFailed,
		"%s is not deleted, because S3 may lack some of its files; to give those up, annotate the volume with %s=false. Cause: %s",
		aws.ToString(fs.FileSystemId), annotationExport, cause)
}

func (p provisioner) advanceExport(ctx context.Context, pv *corev1.PersistentVolume, fs *types.FileSystem) (note, error) {
	id, taskID := aws.ToString(fs.FileSystemId), pv.Annotations[annotationExportTask]
	if taskID == "" {
		return p.beginExport(ctx, pv, fs)
	}
	task, err := p.cloud.findExport(ctx, id, taskID)
	switch {
	case err != nil:
		return note{}, err
	case task == nil:
		return p.beginExport(ctx, pv, fs)
	case task.Lifecycle == types.DataRepositoryTaskLifecyclePending || task.Lifecycle == types.DataRepositoryTaskLifecycleExecuting:
		return progress(reasonExporting, "%s is deleted once the export %s has succeeded. %s", id, taskID, wayOutByRetain), nil
	case task.Lifecycle != types.DataRepositoryTaskLifecycleSucceeded:
		return exportFailed(fs, describeFailedExport(task)), nil
	case time.Since(aws.ToTime(task.EndTime)) > p.pace.settle():
		// The controller may have been away, and cannot know what was written meanwhile.
		return p.beginExport(ctx, pv, fs)
	}
	p.events.Post(ctx, pv, events.Normal(reasonExported, "the export %s has written %d files of %s to S3",
		taskID, aws.ToInt64(countsOf(task).SucceededCount), id))
	return note{}, nil
}

func countsOf(task *types.DataRepositoryTask) types.DataRepositoryTaskStatus {
	return ptr.Deref(task.Status, types.DataRepositoryTaskStatus{})
}

func describeFailedExport(task *types.DataRepositoryTask) string {
	counts := countsOf(task)
	text := fmt.Sprintf("the export %s is %s, and %d of %d files failed (to try again, remove the volume's annotation %s)",
		aws.ToString(task.TaskId), task.Lifecycle, aws.ToInt64(counts.FailedCount), aws.ToInt64(counts.TotalCount), annotationExportTask)
	if task.FailureDetails != nil {
		text += ": " + aws.ToString(task.FailureDetails.Message)
	}
	return text
}

func (p provisioner) beginExport(ctx context.Context, pv *corev1.PersistentVolume, fs *types.FileSystem) (note, error) {
	id := aws.ToString(fs.FileSystemId)
	target, err := p.exportTargetOf(ctx, fs)
	switch {
	case err != nil:
		return note{}, err
	case target == nil:
		return exportFailed(fs, "its root is not linked to S3"), nil
	case target.lifecycle == types.DataRepositoryLifecycleCreating || target.lifecycle == types.DataRepositoryLifecycleUpdating:
		return progress(reasonExporting, "%s is exported once its link to %s is no longer %s", id, target.path, target.lifecycle), nil
	case target.lifecycle != types.DataRepositoryLifecycleAvailable:
		return exportFailed(fs, fmt.Sprintf("its link to %s is %s: %s", target.path, target.lifecycle, causeOf(target.failure))), nil
	case target.autoExporting != nil:
		// FSx runs no export task beside automatic export, and only CloudWatch tells whether that has caught up.
		err := p.cloud.stopAutoExport(ctx, target.autoExporting)
		return progress(reasonExporting, "automatic export from %s to %s is turned off, so that the last export can run", id, target.path), err
	}

	taskID, err := p.cloud.startExport(ctx, id)
	if err != nil {
		return note{}, err
	}
	if taskID == "" {
		return progress(reasonExporting, "%s is exported once its present data repository task has ended", id), nil
	}
	if err := annotate(ctx, p.client, pv, annotationExportTask, taskID); err != nil {
		return note{}, err
	}
	return progress(reasonExporting, "FSx is exporting %s to %s as %s", id, target.path, taskID), nil
}

// exportTarget is the place in S3 to which a file system's root is exported, and the state of the link to it.
type exportTarget struct {
	path      string
	lifecycle types.DataRepositoryLifecycle
	failure   *types.DataRepositoryFailureDetails
	// autoExporting is the association, if it has automatic export on.
	autoExporting *types.DataRepositoryAssociation
}

// exportTargetOf returns nil unless the whole file system is linked. An export would pass over the rest, and succeed.
func (p provisioner) exportTargetOf(ctx context.Context, fs *types.FileSystem) (*exportTarget, error) {
	if repository := fs.LustreConfiguration.DataRepositoryConfiguration; repository != nil && repository.ExportPath != nil {
		return &exportTarget{path: *repository.ExportPath, lifecycle: repository.Lifecycle, failure: repository.FailureDetails}, nil
	}
	associations, err := p.cloud.associations(ctx, aws.ToString(fs.FileSystemId))
	i := slices.IndexFunc(associations, func(a types.DataRepositoryAssociation) bool { return aws.ToString(a.FileSystemPath) == "/" })
	if i < 0 {
		return nil, err
	}
	root := &associations[i]
	target := &exportTarget{path: aws.ToString(root.DataRepositoryPath), lifecycle: root.Lifecycle, failure: root.FailureDetails}
	if root.S3 != nil && root.S3.AutoExportPolicy != nil && len(root.S3.AutoExportPolicy.Events) > 0 {
		target.autoExporting = root
	}
	return target, nil
}
