package admission

import (
	"fmt"
	"slices"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
)

// A patch records each change to a pod as it is made. It only ever adds or sets single fields,
// so that the fields of a newer Kubernetes, which the decoded pod lacks, stay where they are.
type patch []jsonpatch.Operation

func set[T any](p *patch, path string, field *T, value T) {
	*field = value
	*p = append(*p, jsonpatch.NewOperation("add", path, value))
}

// setIfNil leaves what the pod says itself, for validation to judge.
func setIfNil[T any](p *patch, path string, field **T, value *T) {
	if *field == nil && value != nil {
		set(p, path, field, new(*value))
	}
}

// ensure makes a struct exist, so that its fields can be set.
func ensure[T any](p *patch, path string, field **T) *T {
	if *field == nil {
		*field = new(T)
		*p = append(*p, jsonpatch.NewOperation("add", path, struct{}{}))
	}
	return *field
}

func insert[T any](p *patch, path string, list *[]T, index int, value T) {
	if len(*list) == 0 {
		*p = append(*p, jsonpatch.NewOperation("add", path, []T{value}))
	} else {
		*p = append(*p, jsonpatch.NewOperation("add", fmt.Sprintf("%s/%d", path, index), value))
	}
	*list = slices.Insert(*list, index, value)
}

func push[T any](p *patch, path string, list *[]T, value T) { insert(p, path, list, len(*list), value) }

func annotate(p *patch, pod *corev1.Pod, key, value string) {
	switch {
	case pod.Annotations[key] == value:
	case len(pod.Annotations) == 0:
		set(p, "/metadata/annotations", &pod.Annotations, map[string]string{key: value})
	default:
		pod.Annotations[key] = value
		*p = append(*p, jsonpatch.NewOperation("add", "/metadata/annotations/"+strings.ReplaceAll(key, "/", "~1"), value))
	}
}

// A container is one of any of the three kinds, with its path in the pod.
type container struct {
	*corev1.Container
	path string
}

func containersOf(pod *corev1.Pod) []container {
	var all []container
	for i := range pod.Spec.InitContainers {
		all = append(all, container{&pod.Spec.InitContainers[i], fmt.Sprintf("/spec/initContainers/%d", i)})
	}
	for i := range pod.Spec.Containers {
		all = append(all, container{&pod.Spec.Containers[i], fmt.Sprintf("/spec/containers/%d", i)})
	}
	for i := range pod.Spec.EphemeralContainers {
		common := (*corev1.Container)(&pod.Spec.EphemeralContainers[i].EphemeralContainerCommon)
		all = append(all, container{common, fmt.Sprintf("/spec/ephemeralContainers/%d", i)})
	}
	return all
}

// addedContainers returns the containers that an update brings. The others can no longer change.
func addedContainers(pod, old *corev1.Pod) []container {
	existing := containersOf(old)
	return slices.DeleteFunc(containersOf(pod), func(c container) bool {
		return slices.ContainsFunc(existing, func(e container) bool { return e.Name == c.Name })
	})
}
