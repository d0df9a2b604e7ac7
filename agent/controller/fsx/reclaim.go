package fsx

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/fsx/types"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/internal/events"
)

// wayOutByRetain ends every wait of the finalizer.
const wayOutByRetain = "To keep the file system and free the volume, set the volume's reclaim policy to Retain"

// reclaim removes the resource, waits for the nodes to unmount, exports, deletes the file system, and only then the volume.
func (p provisioner) reclaim(ctx context.Context, pv *corev1.PersistentVolume) (note, error) {
	if n := p.outOfReach(pv); n.Reason != "" {
		return n, nil
	}
	id, by := pv.Annotations[annotationID], p.ownerFor(pv.Name)
	fs, err := p.cloud.describe(ctx, id)
	if err != nil {
		return note{}, err
	}
	if fs != nil {
		if err := cmp.Or(checkOwner(fs, by), p.checkUnshared(ctx, pv, fs)); err != nil {
			return note{}, cmp.Or(p.forgetProgress(ctx, pv), err)
		}
	}
	if n, err := p.unmountEverywhere(ctx, pv); err != nil || n.Reason != "" {
		return n, cmp.Or(err, p.forgetExport(ctx, pv))
	}
	if fs == nil {
		return note{}, p.removeVolume(ctx, pv)
	}
	if wantsExport(pv) && fs.Lifecycle != types.FileSystemLifecycleDeleting {
		if n, err := p.export(ctx, pv, fs); err != nil || n.Reason != "" {
			return n, err
		}
	}
	return progress(reasonDeleting, "FSx is deleting %s", id), p.cloud.delete(ctx, fs, by)
}

func (p provisioner) removeVolume(ctx context.Context, pv *corev1.PersistentVolume) error {
	if pv.DeletionTimestamp == nil {
		// The change brings the volume back here, to lose its finalizer.
		return client.IgnoreNotFound(p.client.Delete(ctx, pv, client.Preconditions{UID: &pv.UID}))
	}
	return p.setFinalizer(ctx, pv, false)
}

// forgetProgress makes a later deletion begin anew, as it must once the file system may be used again.
func (p provisioner) forgetProgress(ctx context.Context, pv *corev1.PersistentVolume) error {
	if err := p.forgetExport(ctx, pv); err != nil {
		return err
	}
	return annotate(ctx, p.client, pv, annotationUnmountSince, "")
}

// checkUnshared fails if another resource or another volume leads to a volume's file system.
func (p provisioner) checkUnshared(ctx context.Context, pv *corev1.PersistentVolume, fs *types.FileSystem) error {
	id := aws.ToString(fs.FileSystemId)
	if err := p.checkUnattached(ctx, id, aws.ToString(fs.DNSName), pv.Name); err != nil {
		return err
	}
	volumes, err := p.volumesByResource(ctx)
	others := slices.DeleteFunc(volumes[pv.Name], func(name string) bool { return name == pv.Name })
	if err != nil || len(others) == 0 {
		return err
	}
	return &cloudError{reason: reasonStillInUse, refused: true, message: fmt.Sprintf(
		"%s is not deleted while other volumes are in it: %s", id, events.List(others))}
}

// checkUnattached fails if any resource but the one named own mounts the file system.
func (p provisioner) checkUnattached(ctx context.Context, id, dnsName, own string) error {
	var resources v1.LustreFileSystemList
	if err := p.live.List(ctx, &resources); err != nil {
		return err
	}
	for _, resource := range resources.Items {
		if resource.Name != own && mounts(&resource, id, dnsName) {
			return &cloudError{reason: reasonStillInUse, refused: true, message: fmt.Sprintf(
				"%s is not deleted while LustreFileSystem %s mounts it too", id, resource.Name)}
		}
	}
	return nil
}

func mounts(resource *v1.LustreFileSystem, id, dnsName string) bool {
	if idOf(resource) == id {
		return true
	}
	source, err := resource.MountSource()
	return err == nil && dnsName != "" && strings.Contains(":"+strings.ReplaceAll(source.String(), ",", ":"), ":"+dnsName+"@")
}
