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
	for _, volume := range pod.Spec.Volumes {
		var what string
		var judge func(client.Reader) (verdict, error)
		switch {
		case volume.PersistentVolumeClaim != nil:
			what = "the claim " + claimOf(volume)
			judge = func(from client.Reader) (verdict, error) {
				return w.judgeClaim(ctx, from, client.ObjectKey{Namespace: t.namespace.Name, Name: claimOf(volume)})
			}
		case volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil:
			what = "the ephemeral volume " + volume.Name
			judge = func(from client.Reader) (verdict, error) {
				return w.judgeClaimSpec(ctx, from, &volume.Ephemeral.VolumeClaimTemplate.Spec)
			}
		default:
			continue
		}
		// A stale cache may wrongly hold a pod to the identity, but must not let one off.
		found, err := judge(w.cache)
		if err == nil && found != isLustre {
			found, err = judge(w.live)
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
	for _, volume := range pod.Spec.Volumes {
		switch {
		case volume.PersistentVolumeClaim != nil && t.hasClaim(claimOf(volume)):
			return "the claim " + claimOf(volume)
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

func (w *webhook) judgeClaim(ctx context.Context, from client.Reader, key client.ObjectKey) (verdict, error) {
	claim, err := lookup.Find[corev1.PersistentVolumeClaim](ctx, from, key)
	if claim == nil || claim.DeletionTimestamp != nil {
		return undecided, err
	}
	return w.judgeClaimSpec(ctx, from, &claim.Spec)
}

// judgeClaimSpec goes by the class until there is a volume. [webhook.checkBinding] catches a claim that then binds to Lustre after all.
func (w *webhook) judgeClaimSpec(ctx context.Context, from client.Reader, claim *corev1.PersistentVolumeClaimSpec) (verdict, error) {
	if claim.VolumeName != "" {
		return w.judgeVolume(ctx, from, claim.VolumeName)
	}
	var classes storagev1.StorageClassList
	if err := w.cache.List(ctx, &classes, client.UnsafeDisableDeepCopy); err != nil {
		return undecided, err
	}
	found := undecided
	for _, class := range classes.Items {
		applies := class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true"
		if claim.StorageClassName != nil {
			applies = class.Name == *claim.StorageClassName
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
