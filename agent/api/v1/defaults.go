package v1

import (
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// A file has no API server to fill in defaults, so read the fields that have one through these methods.

const defaultLostOSTPercent = 5

// Root returns mountRoot with no trailing or doubled slash.
func (fs *LustreFileSystem) Root() string { return path.Clean(fs.Spec.MountRoot) }

// IsRequired reports whether the file system counts in a node's overall readiness.
func (fs *LustreFileSystem) IsRequired() bool {
	return (fs.Spec.Required == nil || *fs.Spec.Required) && !fs.Spec.OnDemand && !fs.Spec.Maintenance
}

// EffectiveScheduling returns the scheduling in force. An onDemand file system has no label until a pod is there.
func (fs *LustreFileSystem) EffectiveScheduling() Scheduling {
	if fs.Spec.OnDemand || fs.Spec.Scheduling == SchedulingNone {
		return SchedulingNone
	}
	return SchedulingLabel
}

// EffectiveIdentity returns the identity in force.
func (fs *LustreFileSystem) EffectiveIdentity() Identity {
	if fs.Spec.Identity == "" {
		return IdentityAny
	}
	return fs.Spec.Identity
}

// LostOSTPercent returns the share of lost OSTs up to which the file system is only degraded.
func (fs *LustreFileSystem) LostOSTPercent() int {
	if fs.Spec.MaxLostOSTPercent == nil {
		return defaultLostOSTPercent
	}
	return int(*fs.Spec.MaxLostOSTPercent)
}

// Selects reports whether a node with these labels wants the file system. An invalid selector selects none.
func (fs *LustreFileSystem) Selects(nodeLabels map[string]string) bool {
	return selects(fs.Spec.NodeSelector, nodeLabels)
}

// Selects reports whether the configuration matches a node with these labels. An invalid selector matches none.
func (c *LustreClientConfig) Selects(nodeLabels map[string]string) bool {
	return selects(c.Spec.NodeSelector, nodeLabels)
}

func selects(selector *metav1.LabelSelector, nodeLabels map[string]string) bool {
	if selector == nil {
		return true
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(nodeLabels))
}
