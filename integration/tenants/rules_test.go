//go:build kernel

package tenants

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/ephemeral"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
)

// The rules use none of the controller's code, so that they cannot share its mistakes.

// view is what a cluster holds.
type view struct {
	pods    []corev1.Pod
	claims  []corev1.PersistentVolumeClaim
	volumes []corev1.PersistentVolume
	events  []corev1.Event
}

func (s *site) read(t *testing.T) view {
	var (
		pods    corev1.PodList
		claims  corev1.PersistentVolumeClaimList
		volumes corev1.PersistentVolumeList
		events  corev1.EventList
	)
	ctx := t.Context()
	must(t, errors.Join(s.admin.List(ctx, &pods), s.admin.List(ctx, &claims), s.admin.List(ctx, &volumes), s.admin.List(ctx, &events)))
	return view{pods.Items, claims.Items, volumes.Items, events.Items}
}

func (v view) claimWithUID(uid types.UID) *corev1.PersistentVolumeClaim {
	return find(v.claims, func(claim *corev1.PersistentVolumeClaim) bool { return claim.UID == uid })
}

func (v view) volume(name string) *corev1.PersistentVolume {
	return find(v.volumes, func(pv *corev1.PersistentVolume) bool { return pv.Name == name })
}

// warnsOf reports whether a warning names the place, or is about its volume.
func (v view) warnsOf(p place) bool {
	return slices.ContainsFunc(v.events, func(e corev1.Event) bool {
		text := e.InvolvedObject.Name + " " + e.Message
		return e.Type == corev1.EventTypeWarning && e.InvolvedObject.Kind != "PersistentVolumeClaim" &&
			e.Reason != "SizeNotEnforced" && (strings.Contains(text, string(p.claim)) || strings.Contains(text, p.name))
	})
}

func find[T any](items []T, matches func(*T) bool) *T {
	for i := range items {
		if matches(&items[i]) {
			return &items[i]
		}
	}
	return nil
}

// checkNothingOwnedIsGone fails if a place that a claim was bound to has gone before that claim, or despite Retain.
func (g *game) checkNothingOwnedIsGone() {
	before := g.production.read(g.T)
	places := g.production.storage.places(g.T)
	after := g.production.read(g.T)

	for _, p := range places {
		claim := before.claimWithUID(p.claim)
		if _, known := g.policies[p]; known || claim == nil || claim.Status.Phase != corev1.ClaimBound {
			continue
		}
		if pv := before.volume("pvc-" + string(p.claim)); pv != nil && claim.Spec.VolumeName == pv.Name {
			g.policies[p] = pv.Spec.PersistentVolumeReclaimPolicy
			g.seen[kindOf(p, directoryBound, fileSystemBound)]++
		}
	}
	for p, policy := range g.policies {
		if slices.Contains(places, p) {
			continue
		}
		if claim := after.claimWithUID(p.claim); claim != nil {
			g.Fatalf("%s is gone, though its claim %s/%s lives", p.name, claim.Namespace, claim.Name)
		}
		if policy == corev1.PersistentVolumeReclaimRetain {
			g.Fatalf("%s is gone, though it was to be retained", p.name)
		}
		delete(g.policies, p)
		g.seen[kindOf(p, directoryDeleted, fileSystemDeleted)]++
	}
}

func kindOf(p place, ifDirectory, ifFileSystem milestone) milestone {
	if p.isDirectory() {
		return ifDirectory
	}
	return ifFileSystem
}

// findUnreported returns an error for a place whose claim has gone, that nobody asked to retain, and of which nobody was told.
// A deletion that is under way looks like that, so the caller waits.
func (g *game) findUnreported() error {
	places := g.production.storage.places(g.T)
	production, drill := g.production.read(g.T), g.drill.read(g.T)
	for _, claim := range drill.claims {
		g.drillClaims[claim.UID] = true
	}
	for _, p := range places {
		v := production
		if g.drillClaims[p.claim] {
			v = drill
		}
		pv := v.volume("pvc-" + string(p.claim))
		if pv != nil && pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain {
			g.retained[p] = true
		}
		isRetained := g.retained[p] || g.policies[p] == corev1.PersistentVolumeReclaimRetain
		if !isRetained && v.claimWithUID(p.claim) == nil && !v.warnsOf(p) {
			return fmt.Errorf("%s has lost its claim %s, and no warning says so; its volume is %+v", p.name, p.claim, pv)
		}
	}
	return nil
}

// checkIdentities fails if a kubelet would give a pod one of our volumes under another UID than its namespace's.
func (g *game) checkIdentities() {
	v := g.production.read(g.T)
	for _, pod := range v.pods {
		for _, volume := range pod.Spec.Volumes {
			pv := v.mountedBy(&pod, &volume)
			if pv == nil || pv.Spec.CSI == nil || pv.Spec.CSI.Driver != v1.DriverName {
				continue
			}
			if uid := *pod.Spec.Containers[0].SecurityContext.RunAsUser; uid != uids[pod.Namespace] {
				g.Fatalf("pod %s/%s reaches volume %s as UID %d", pod.Namespace, pod.Name, pv.Name, uid)
			}
			if owner := pv.Spec.CSI.VolumeAttributes["namespace"]; owner != pod.Namespace {
				g.Fatalf("pod %s/%s is bound to volume %s of namespace %s", pod.Namespace, pod.Name, pv.Name, owner)
			}
			g.seen[podServed]++
		}
	}
}

// mountedBy returns the volume that a kubelet would mount, or nil.
func (v view) mountedBy(pod *corev1.Pod, volume *corev1.Volume) *corev1.PersistentVolume {
	claim := find(v.claims, func(claim *corev1.PersistentVolumeClaim) bool {
		switch {
		case claim.Namespace != pod.Namespace:
			return false
		case volume.Ephemeral != nil:
			return claim.Name == ephemeral.VolumeClaimName(pod, volume) && ephemeral.VolumeIsForPod(pod, claim) == nil
		}
		return volume.PersistentVolumeClaim != nil && claim.Name == volume.PersistentVolumeClaim.ClaimName
	})
	if claim == nil || claim.Status.Phase != corev1.ClaimBound {
		return nil
	}
	pv := v.volume(claim.Spec.VolumeName)
	if pv == nil || pv.Spec.ClaimRef == nil || pv.Spec.ClaimRef.UID != claim.UID {
		return nil
	}
	return pv
}
