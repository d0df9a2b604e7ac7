package admission

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/controller/lookup"
	"github.com/lustre-agent/lustre-agent/internal/claims"
)

// A verdict says whether some storage is Lustre.
type verdict int

const (
	// undecided storage is treated as Lustre, since it may turn out to be.
	undecided verdict = iota
	isLustre
	isOther
)

func verdictOf(lustre bool) verdict {
	if lustre {
		return isLustre
	}
	return isOther
}

// isLustreDriver knows FSx's driver by name. Ours, Azure's, Google's and HPE's have the word in theirs.
func isLustreDriver(name string) bool {
	return name == "fsx.csi.aws.com" || strings.Contains(name, "lustre")
}

// route returns one way in which a pod can reach Lustre, or "" if it has none.
func (w *webhook) route(ctx context.Context, t tenant, pod *corev1.Pod) (string, error) {
	if route := directRoute(t, pod); route != "" {
		return route, nil
	}
	for _, use := range claims.OfPod(pod) {
		// A stale cache may wrongly hold a pod to the identity, but must not let one off.
		what, found, err := w.judgeUse(ctx, w.cache, t.namespace.Name, use)
		if err == nil && found != isLustre {
			what, found, err = w.judgeUse(ctx, w.live, t.namespace.Name, use)
		}
		switch {
		case err != nil:
			return "", fmt.Errorf("look up %s: %w", what, err)
		case found == isLustre:
			return what, nil
		case found == undecided:
			return what + ", whose storage is not known yet", nil
		}
	}
	return "", nil
}

// directRoute needs no look-up. Any host path counts, since links and /proc lead anywhere on the host.
func directRoute(t tenant, pod *corev1.Pod) string {
	for _, use := range claims.OfPod(pod) {
		if t.hasClaim(use.Claim) {
			return "the claim " + use.Claim
		}
	}
	for _, volume := range pod.Spec.Volumes {
		switch {
		case volume.HostPath != nil:
			return "the hostPath volume " + volume.Name
		case volume.CSI != nil && isLustreDriver(volume.CSI.Driver), volume.FlexVolume != nil && isLustreDriver(volume.FlexVolume.Driver):
			return "the inline volume " + volume.Name
		}
	}
	if pod.Spec.HostPID {
		return "the host's processes"
	}
	if all := containersOf(pod); slices.ContainsFunc(all, isPrivileged) {
		return "the privileged container " + all[slices.IndexFunc(all, isPrivileged)].Name
	}
	return ""
}

// judgeUse also says what its verdict is about.
func (w *webhook) judgeUse(ctx context.Context, from client.Reader, namespace string, use claims.Use) (string, verdict, error) {
	what := "the claim " + use.Claim
	var existing *corev1.PersistentVolumeClaim
	if use.Claim != "" {
		var err error
		existing, err = lookup.Find[corev1.PersistentVolumeClaim](ctx, from, client.ObjectKey{Namespace: namespace, Name: use.Claim})
		if err != nil {
			return what, undecided, err
		}
	}
	if use.Template == nil && (existing == nil || existing.DeletionTimestamp != nil) {
		return what, undecided, nil
	}
	if existing != nil {
		found, err := w.judgeClaim(ctx, from, existing)
		if err != nil || found != isOther || use.Template == nil {
			return what, found, err
		}
	}
	// An ephemeral volume gets a claim from its template if there is none of its name, or once that has gone.
	found, err := w.judgeClaim(ctx, from, use.Template)
	return "the ephemeral volume " + use.Volume, found, err
}

// judgeClaim goes by the class until there is a volume. [webhook.checkBinding] catches a claim that then binds to Lustre after all.
func (w *webhook) judgeClaim(ctx context.Context, from client.Reader, claim *corev1.PersistentVolumeClaim) (verdict, error) {
	if claim.Spec.VolumeName != "" {
		return w.judgeVolume(ctx, from, claim.Spec.VolumeName)
	}
	var classes storagev1.StorageClassList
	if err := w.cache.List(ctx, &classes, client.UnsafeDisableDeepCopy); err != nil {
		return undecided, err
	}
	found := undecided
	for _, class := range classes.Items {
		applies := class.Name == claims.ClassOf(claim)
		if claims.GetsDefaultClass(claim) {
			applies = class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true"
		}
		if applies && found != isLustre {
			found = verdictOf(isLustreDriver(class.Provisioner))
		}
	}
	return found, nil
}

func (w *webhook) judgeVolume(ctx context.Context, from client.Reader, name string) (verdict, error) {
	pv, err := lookup.Find[corev1.PersistentVolume](ctx, from, client.ObjectKey{Name: name})
	switch {
	case pv == nil:
		return undecided, err
	case pv.Spec.CSI != nil:
		return verdictOf(isLustreDriver(pv.Spec.CSI.Driver) || pv.Spec.CSI.FSType == "lustre"), nil
	case pv.Spec.FlexVolume != nil:
		return verdictOf(isLustreDriver(pv.Spec.FlexVolume.Driver)), nil
	case pv.Spec.HostPath != nil:
		return w.judgeHostPath(ctx, pv.Spec.HostPath.Path)
	case pv.Spec.Local != nil:
		return w.judgeHostPath(ctx, pv.Spec.Local.Path)
	}
	return isOther, nil
}

// judgeHostPath is for a volume's path, which an administrator chose. On RHCOS, /mnt and its like are links into /var.
func (w *webhook) judgeHostPath(ctx context.Context, path string) (verdict, error) {
	var all v1.LustreFileSystemList
	if err := w.cache.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil {
		return undecided, err
	}
	for i := range all.Items {
		root := all.Items[i].Root()
		if v1.RootsOverlap(path, root) || v1.RootsOverlap(path, "/var"+root) || v1.RootsOverlap("/var"+path, root) {
			return isLustre, nil
		}
	}
	return isOther, nil
}
