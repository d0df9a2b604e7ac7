package kube

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
)

// API reaches the core kinds and ours over one connection. A full clientset would double the agent's memory.
type API struct {
	Core, Lustre *rest.RESTClient
}

// NewAPI does not connect yet.
func NewAPI(config *rest.Config) (API, error) {
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(corev1.AddToScheme, v1.AddToScheme)
	if err := kinds.AddToScheme(scheme); err != nil {
		return API{}, err
	}
	core := rest.CopyConfig(config)
	core.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	// The callers pace themselves.
	core.QPS = -1
	if core.UserAgent == "" {
		core.UserAgent = fieldManager
	}
	lustre := rest.CopyConfig(core)
	core.APIPath, core.GroupVersion, core.ContentType = "/api", &corev1.SchemeGroupVersion, runtime.ContentTypeProtobuf
	lustre.APIPath, lustre.GroupVersion, lustre.ContentType = "/apis", &v1.GroupVersion, runtime.ContentTypeJSON

	client, err := rest.HTTPClientFor(core)
	if err != nil {
		return API{}, err
	}
	var api API
	if api.Core, err = rest.RESTClientForConfigAndClient(core, client); err != nil {
		return API{}, err
	}
	api.Lustre, err = rest.RESTClientForConfigAndClient(lustre, client)
	return api, err
}
