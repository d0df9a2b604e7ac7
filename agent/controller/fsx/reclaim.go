package fsx

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/csi/volume"
	"github.com/lustre-agent/lustre-agent/agent/kube/report"
)

// annotationSkipUnmount, "true" on a volume, gives up waiting for nodes that will never answer.
const annotationSkipUnmount = "lustre-agent.io/fsx-skip-unmount"

// reclaim removes the resource, waits for the nodes to unmount, deletes the file system, and only then the volume.
func (p provisioner) reclaim(ctx context.Context, pv *corev1.PersistentVolume) (note, error) {
	id, by := pv.Annotations[annotationID], p.ownerFor(pv.Name)
	fs, err := p.cloud.describe(ctx, id)
	if err != nil {
		return note{}, err
	}
	if fs != nil {
		if err := checkOwner(fs, by); err != nil {
			return note{}, err
		}
		if err := p.checkUnattached(ctx, id, aws.ToString(fs.DNSName), pv.Name); err != nil {
			return note{}, err
		}
		if others, err := p.otherVolumes(ctx, pv.Name); err != nil || len(others) > 0 {
			return warning(reasonStillInUse, "%s is not deleted while other volumes are in it: %s", id, someOf(others)), err
		}
	}
	if n, err := p.unmountEverywhere(ctx, pv); err != nil || n.reason != "" {
		return n, err
	}
	if fs != nil {
		if err := p.cloud.delete(ctx, fs, by); err != nil {
			return note{}, err
		}
		return progress(reasonDeleting, "FSx is deleting %s", id), nil
	}
	if pv.DeletionTimestamp == nil {
		// The change brings the volume back here, to lose its finalizer.
		return note{}, client.IgnoreNotFound(p.client.Delete(ctx, pv, client.Preconditions{UID: &pv.UID}))
	}
	return note{}, p.setFinalizer(ctx, pv, false)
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

// otherVolumes finds volumes that an administrator has made from a claim's resource.
func (p provisioner) otherVolumes(ctx context.Context, name string) (others []string, err error) {
	var volumes corev1.PersistentVolumeList
	if err := p.client.List(ctx, &volumes); err != nil {
		return nil, err
	}
	for _, pv := range volumes.Items {
		if v, err := volume.FromPersistentVolume(&pv); err == nil && v.FileSystem == name && pv.Name != name {
			others = append(others, pv.Name)
		}
	}
	return others, nil
}

// unmountEverywhere returns no note once no node has the file system. A node keeps its label until then.
func (p provisioner) unmountEverywhere(ctx context.Context, pv *corev1.PersistentVolume) (note, error) {
	resource, err := get[v1.LustreFileSystem](ctx, p.live, "", pv.Name)
	if err == nil && resource != nil && resource.DeletionTimestamp == nil {
		err = client.IgnoreNotFound(p.client.Delete(ctx, resource))
	}
	if err != nil || pv.Annotations[annotationSkipUnmount] == "true" {
		return note{}, err
	}
	nodes := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NodeList"}}
	if err := p.live.List(ctx, nodes, client.HasLabels{v1.FileSystemLabel(pv.Name)}); err != nil {
		return note{}, err
	}
	var names []string
	for _, node := range nodes.Items {
		names = append(names, node.Name)
	}
	switch id := pv.Annotations[annotationID]; {
	case len(names) > 0:
		return progress(reasonWaitingForUnmount, "%s is deleted once these nodes have let go of it: %s; to go on without them, annotate the volume with %s=true%s",
			id, someOf(names), annotationSkipUnmount, quoteReports(nodes.Items, pv.Name)), nil
	case resource != nil:
		return progress(reasonWaitingForUnmount, "%s is deleted once LustreFileSystem %s has gone", id, pv.Name), nil
	}
	return note{}, nil
}

// quoteReports returns what the first few nodes say about a file system that they still have. That names its holders.
func quoteReports(nodes []metav1.PartialObjectMetadata, fileSystem string) string {
	const shown = 3
	var quotes []string
	for _, node := range nodes {
		reported, err := report.Read(&corev1.Node{ObjectMeta: node.ObjectMeta})
		if message := reported.FileSystems[fileSystem].Message; err == nil && message != "" {
			quotes = append(quotes, fmt.Sprintf(". %s reports: %s", node.Name, message))
		}
	}
	slices.Sort(quotes)
	return strings.Join(quotes[:min(len(quotes), shown)], "")
}

func someOf(names []string) string {
	const shown = 5
	slices.Sort(names)
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}
