package v1

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// The names that kincl/lustre-on-openshift uses for the same things.
const (
	// LegacyLabelInject opts a namespace in with any value but "ignore", which OPA's own examples use to opt out.
	LegacyLabelInject = "openpolicyagent.org/webhook"
	// LegacyLabelMount asks for the namespace's only file system at /lustre, whatever its value.
	LegacyLabelMount    = "needs-lustre"
	LegacyAnnotationUID = "runAsUser"
	LegacyAnnotationGID = "runAsGroup"
)

const maxGroups = 1024

// PodIdentity is who the pods of a namespace are on Lustre. What the namespace does not set is nil,
// except that GID defaults to UID: a container with no group named runs in root's.
//
// +kubebuilder:object:generate=false
type PodIdentity struct {
	UID, GID *int64
	Groups   []int64
}

// OptedIn reports whether admission acts on the pods of a namespace with these labels.
// It never does in a system namespace.
func OptedIn(namespace string, labels map[string]string) bool {
	if IsSystemNamespace(namespace) {
		return false
	}
	if value, ok := labels[LabelInject]; ok {
		return value == "true"
	}
	value, ok := labels[LegacyLabelInject]
	return ok && value != "ignore"
}

// IsSystemNamespace reports whether a name is one that Kubernetes or OpenShift keeps for itself.
func IsSystemNamespace(namespace string) bool {
	return strings.HasPrefix(namespace, "kube-") || namespace == "openshift" || strings.HasPrefix(namespace, "openshift-")
}

// ParseIdentity reads a namespace's annotations.
func ParseIdentity(annotations map[string]string) (PodIdentity, error) {
	var identity PodIdentity
	var err error
	if identity.UID, err = annotatedID(annotations, AnnotationUID, LegacyAnnotationUID); err != nil {
		return PodIdentity{}, err
	}
	if identity.GID, err = annotatedID(annotations, AnnotationGID, LegacyAnnotationGID); err != nil {
		return PodIdentity{}, err
	}
	if identity.GID == nil {
		identity.GID = identity.UID
	}
	groups := strings.Fields(strings.ReplaceAll(annotations[AnnotationGroups], ",", " "))
	if len(groups) > maxGroups {
		return PodIdentity{}, fmt.Errorf("annotation %s lists more than %d groups; remove some", AnnotationGroups, maxGroups)
	}
	for _, text := range groups {
		group, err := parseID(AnnotationGroups, text)
		if err != nil {
			return PodIdentity{}, err
		}
		if !slices.Contains(identity.Groups, group) {
			identity.Groups = append(identity.Groups, group)
		}
	}
	return identity, nil
}

// annotatedID returns the ID under the first key that is set.
func annotatedID(annotations map[string]string, keys ...string) (*int64, error) {
	for _, key := range keys {
		if text, ok := annotations[key]; ok {
			id, err := parseID(key, text)
			return &id, err
		}
	}
	return nil, nil
}

func parseID(key, text string) (int64, error) {
	id, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
	if err != nil || id < 0 {
		return 0, fmt.Errorf("annotation %s holds %.100q, which is not an ID; give a number from 0 to %d", key, text, math.MaxInt32)
	}
	return id, nil
}

// CheckNamespace returns why the file system's identity rule bars a namespace from any volume of it, or nil.
// It does not look at spec.namespaces; see [LustreFileSystem.Claims].
func (fs *LustreFileSystem) CheckNamespace(namespace string, labels, annotations map[string]string) error {
	if fs.EffectiveIdentity() == IdentityAny {
		return nil
	}
	identity, err := ParseIdentity(annotations)
	switch {
	case IsSystemNamespace(namespace):
		return fmt.Errorf("%s has identity Namespace, and no UID is enforced in the system namespace %s; use another namespace", fs.Name, namespace)
	case err != nil:
		return fmt.Errorf("%s has identity Namespace, and in namespace %s the %w", fs.Name, namespace, err)
	case !OptedIn(namespace, labels) || identity.UID == nil:
		return fmt.Errorf("%s has identity Namespace, and no UID is enforced in namespace %s; give that the label %s=true and the annotation %s",
			fs.Name, namespace, LabelInject, AnnotationUID)
	}
	return nil
}
