// Package v1 holds the two kinds of lustre-agent.io, with their defaults and validation,
// and the names of the labels, annotations and conditions that go with them.
//
// The CRDs and zz_generated.deepcopy.go are generated from these types by `make crds`.
// The CRDs' rules catch what CEL can express; Validate is the whole check.
//
// +kubebuilder:object:generate=true
// +groupName=lustre-agent.io
package v1
