package controller

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func cacheOptions(namespace string) cache.Options {
	own := func() map[string]cache.Config { return map[string]cache.Config{namespace: {}} }
	return cache.Options{
		DefaultTransform: shrink,
		ByObject: map[client.Object]cache.ByObject{
			&corev1.Pod{}:       {Namespaces: own()},
			&corev1.Secret{}:    {Namespaces: own()},
			&corev1.ConfigMap{}: {Namespaces: own()},
		},
	}
}

// shrink drops what no part reads. Nodes and agents' pods matter most: there are thousands of each.
func shrink(object any) (any, error) {
	if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
	}
	if node, ok := object.(*corev1.Node); ok {
		maps.DeleteFunc(node.Annotations, func(key, _ string) bool { return !strings.Contains(key, "lustre-agent.io/") })
		node.Status.Images, node.Status.VolumesAttached, node.Status.VolumesInUse = nil, nil, nil
	}
	return object, nil
}
