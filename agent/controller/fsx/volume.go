package fsx

import (
	"context"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/controller/lookup"
	"github.com/lustre-agent/lustre-agent/agent/csi/volume"
	"github.com/lustre-agent/lustre-agent/agent/mountopt"
	"github.com/lustre-agent/lustre-agent/internal/events"
	"github.com/lustre-agent/lustre-agent/internal/provision"
)

// The annotations of a PersistentVolume. They are enough to write its LustreFileSystem again.
const (
	annotationID           = "lustre-agent.io/fsx-file-system-id"
	annotationRegion       = "lustre-agent.io/fsx-region"
	annotationMountOptions = "lustre-agent.io/fsx-mount-options"
)

func findVolume(ctx context.Context, from client.Reader, name string) (*corev1.PersistentVolume, error) {
	return lookup.Find[corev1.PersistentVolume](ctx, from, client.ObjectKey{Name: name})
}

func findResource(ctx context.Context, from client.Reader, name string) (*v1.LustreFileSystem, error) {
	return lookup.Find[v1.LustreFileSystem](ctx, from, client.ObjectKey{Name: name})
}

func isOurs(pv *corev1.PersistentVolume) bool {
	return pv.Annotations[annotationID] != "" && pv.Spec.CSI != nil && pv.Spec.CSI.Driver == volume.Driver
}

func idOf(resource *v1.LustreFileSystem) string {
	if resource.Spec.FSx == nil {
		return ""
	}
	return resource.Spec.FSx.FileSystemID
}

// resourceFor keeps one tenant's file system out of every node's readiness and out of scheduling.
func (p provisioner) resourceFor(name, id string, mountOptions []string) *v1.LustreFileSystem {
	return &v1.LustreFileSystem{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1.FileSystemSpec{
			FSx:          &v1.FSxSource{FileSystemID: id},
			MountRoot:    path.Join(p.MountRoot, name),
			MountOptions: mountOptions,
			OnDemand:     true,
			Required:     new(false),
			Scheduling:   v1.SchedulingNone,
		},
	}
}

func (p provisioner) ensureResource(ctx context.Context, pv *corev1.PersistentVolume) error {
	if resource, err := findResource(ctx, p.live, pv.Name); err != nil || resource != nil {
		return err
	}
	return p.client.Create(ctx, p.resourceFor(pv.Name, pv.Annotations[annotationID], mountopt.Split(pv.Annotations[annotationMountOptions])))
}

// deliver hands a finished file system over to a resource and a volume.
func (p provisioner) deliver(ctx context.Context, o *order) (note, error) {
	name := o.volumeName()
	pv := volume.Volume{FileSystem: name, Namespace: o.Claim.Namespace, Grant: volume.GrantVolume, ReadOnly: o.isReadOnly()}.
		PersistentVolume(name, o.Claim.Name, v1.SchedulingNone)
	pv.Finalizers = []string{finalizer}
	pv.Annotations = map[string]string{
		annotationID:           o.FileSystemID,
		annotationRegion:       p.cloud.region,
		annotationMountOptions: strings.Join(o.MountOptions, ","),

		provision.AnnotationProvisionedBy: volume.Driver,
	}
	if o.parameters().exportBeforeDelete {
		pv.Annotations[annotationExport] = "true"
	}
	pv.Spec.ClaimRef = &o.Claim
	pv.Spec.AccessModes = o.AccessModes
	pv.Spec.Capacity = corev1.ResourceList{corev1.ResourceStorage: quantityOf(o.CapacityGiB)}
	pv.Spec.StorageClassName = o.Class
	pv.Spec.PersistentVolumeReclaimPolicy = o.ReclaimPolicy

	if err := p.ensureResource(ctx, pv); err != nil {
		return note{}, err
	}
	// No pod can reach the file system before it has a volume, so the tag comes before any data.
	switch err := p.cloud.markDelivered(ctx, o.FileSystemID, p.ownerFor(name)); {
	case isRefusal(err):
		p.events.PostTo(ctx, o.Claim, events.Warning(reasonNotTagged,
			"%s goes into use without the tag %s, which protects it after a restore of etcd: %v", o.FileSystemID, tagDelivered, err))
	case err != nil:
		return note{}, err
	}
	return note{}, provision.Create(ctx, p.client, pv)
}

// volumesByResource returns the names of the volumes in each LustreFileSystem.
func (e *environment) volumesByResource(ctx context.Context) (map[string][]string, error) {
	var volumes corev1.PersistentVolumeList
	if err := e.client.List(ctx, &volumes); err != nil {
		return nil, err
	}
	names := map[string][]string{}
	for _, pv := range volumes.Items {
		if v, err := volume.FromPersistentVolume(&pv); err == nil {
			names[v.FileSystem] = append(names[v.FileSystem], pv.Name)
		}
	}
	return names, nil
}

// annotate sets one annotation, or removes it if the value is empty. It writes nothing if that changes nothing.
func annotate(ctx context.Context, c client.Client, object client.Object, key, value string) error {
	annotations := object.GetAnnotations()
	if annotations[key] == value {
		return nil
	}
	before := object.DeepCopyObject().(client.Object)
	if value == "" {
		delete(annotations, key)
	} else {
		object.SetAnnotations(labels.Merge(annotations, labels.Set{key: value}))
	}
	return client.IgnoreNotFound(c.Patch(ctx, object, client.MergeFrom(before)))
}
