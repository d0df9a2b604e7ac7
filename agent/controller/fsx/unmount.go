package fsx

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/fleet"
	"github.com/lustre-agent/lustre-agent/agent/kube/report"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/internal/events"
)

const (
	// annotationSkipUnmount, "true" on a volume, gives up waiting for nodes that will never answer.
	annotationSkipUnmount = "lustre-agent.io/fsx-skip-unmount"
	// annotationUnmountSince is when the controller began to wait for a volume's nodes.
	annotationUnmountSince = "lustre-agent.io/fsx-unmount-since"
)

// unmountEverywhere deletes a volume's resource, and returns no note once no node has the file system.
func (p provisioner) unmountEverywhere(ctx context.Context, pv *corev1.PersistentVolume) (note, error) {
	resource, err := findResource(ctx, p.live, pv.Name)
	if err == nil && resource != nil && resource.DeletionTimestamp == nil {
		err = client.IgnoreNotFound(p.client.Delete(ctx, resource))
	}
	if err != nil {
		return note{}, err
	}
	if pv.Annotations[annotationSkipUnmount] == "true" {
		return note{}, p.skipNodes(ctx, resource)
	}

	nodes := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NodeList"}}
	if err := p.live.List(ctx, nodes, client.HasLabels{v1.FileSystemLabel(pv.Name)}); err != nil {
		return note{}, err
	}
	holders, err := p.holdersAmong(ctx, pv, nodes.Items)
	if err != nil {
		return note{}, err
	}
	id := pv.Annotations[annotationID]
	const wayOut = "annotate the volume with " + annotationSkipUnmount + "=true"
	if len(holders) > 0 {
		return progress(reasonWaitingForUnmount, "%s is deleted once these nodes have let go of it: %s; to go on without them, %s%s",
			id, events.List(holders), wayOut, quoteReports(nodes.Items, pv.Name)), nil
	}
	if resource == nil {
		return note{}, nil
	}
	if len(nodes.Items) > 0 {
		// The nodes that were passed over would hold the resource for ever.
		err = p.skipNodes(ctx, resource)
	}
	return progress(reasonWaitingForUnmount, "%s is deleted once LustreFileSystem %s has gone, which has the finalizers %q; to go on, %s",
		id, pv.Name, resource.Finalizers, wayOut), err
}

// holdersAmong names the nodes to wait for, out of those that have the file system's label.
//
// Every node has that label, mounted or not, until it has seen the deletion and unmounted. One that is dead keeps it.
// Its report cannot be taken at once, because Idle also covers a mount that only a host process still holds.
// But a live node reports Removing as soon as it sees the deletion, so one that goes on saying Idle is passed over.
func (p provisioner) holdersAmong(
	ctx context.Context, pv *corev1.PersistentVolume, nodes []metav1.PartialObjectMetadata,
) ([]string, error) {
	var busy, idle []string
	for _, node := range nodes {
		if reportOf(node, pv.Name).Reason == snapshot.Idle {
			idle = append(idle, node.Name)
		} else {
			busy = append(busy, node.Name)
		}
	}
	if len(idle) == 0 {
		return busy, nil
	}
	since, err := time.Parse(time.RFC3339Nano, pv.Annotations[annotationUnmountSince])
	switch {
	case err != nil:
		return append(busy, idle...), annotate(ctx, p.client, pv, annotationUnmountSince, time.Now().UTC().Format(time.RFC3339Nano))
	case time.Since(since) < p.pace.settle():
		return append(busy, idle...), nil
	}
	return busy, nil
}

// skipNodes lets a deleted resource go without its nodes. resource may be nil.
func (p provisioner) skipNodes(ctx context.Context, resource *v1.LustreFileSystem) error {
	if resource == nil {
		return nil
	}
	return annotate(ctx, p.client, resource, fleet.AnnotationSkipNodes, "true")
}

// reportOf returns what a node says about a file system. It is empty if the report is missing or damaged.
func reportOf(node metav1.PartialObjectMetadata, fileSystem string) report.FileSystem {
	reported, err := report.Read(&corev1.Node{ObjectMeta: node.ObjectMeta})
	if err != nil {
		return report.FileSystem{}
	}
	return reported.FileSystems[fileSystem]
}

// quoteReports returns what the first few nodes say about a file system that they still have. That names its holders.
func quoteReports(nodes []metav1.PartialObjectMetadata, fileSystem string) string {
	const shown = 3
	var quotes []string
	for _, node := range nodes {
		if message := reportOf(node, fileSystem).Message; message != "" {
			quotes = append(quotes, fmt.Sprintf(". %s reports: %s", node.Name, message))
		}
	}
	slices.Sort(quotes)
	return strings.Join(quotes[:min(len(quotes), shown)], "")
}
