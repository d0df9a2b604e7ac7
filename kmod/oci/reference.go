// Package oci moves bundles of kernel modules to and from OCI images, with no container engine.
//
// An image has KMM's layout, opt/lib/modules/RELEASE, so one image serves both.
package oci

import (
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

// KernelPlaceholder stands for the kernel's release in a reference, as it does for KMM.
const KernelPlaceholder = "${KERNEL_FULL_VERSION}"

// IsImage reports whether an entry of a configuration's bundles names an image. A directory starts with "/".
func IsImage(bundle string) bool { return bundle != "" && !strings.HasPrefix(bundle, "/") }

// Reference names an image in a registry.
type Reference struct {
	ref name.Reference
	// plainHTTP allows a registry without TLS.
	plainHTTP bool
}

// ParseReference reads "registry/repository:tag" or "registry/repository@sha256:...".
// It puts kernel in place of [KernelPlaceholder], with "_" for the "+" and "~" that a tag cannot hold.
//
// Modules run in the kernel, so TLS is required, unless the registry is on loopback or s starts with "http://".
func ParseReference(s, kernel string) (Reference, error) {
	text, plainHTTP := strings.CutPrefix(s, "http://")
	for _, scheme := range []string{"https://", "oci://", "docker://"} {
		text = strings.TrimPrefix(text, scheme)
	}
	text = strings.ReplaceAll(text, KernelPlaceholder, strings.NewReplacer("+", "_", "~", "_").Replace(kernel))
	if strings.ContainsAny(text, "${}") {
		return Reference{}, fmt.Errorf("image %q has an unknown placeholder; the only one is %s", s, KernelPlaceholder)
	}
	// With no default registry, a mistyped directory never turns into modules from a stranger's repository.
	options := []name.Option{name.WithDefaultRegistry("")}
	if plainHTTP {
		options = append(options, name.Insecure)
	}
	ref, err := name.ParseReference(text, options...)
	if err != nil || ref.Context().RegistryStr() == "" {
		return Reference{}, fmt.Errorf("%q is not an image; write it like registry.example.com/lustre:2.15-%s", s, KernelPlaceholder)
	}
	return Reference{ref: ref, plainHTTP: plainHTTP || isLoopback(ref.Context().RegistryStr())}, nil
}

func isLoopback(host string) bool {
	if bare, _, err := net.SplitHostPort(host); err == nil {
		host = bare
	}
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

func (r Reference) String() string { return r.ref.String() }

// Source spells the reference as a configuration must, with the "http://" that [Reference.String] leaves out.
func (r Reference) Source() string {
	if r.plainHTTP && !isLoopback(r.ref.Context().RegistryStr()) {
		return "http://" + r.String()
	}
	return r.String()
}

// Pinned reports whether the reference holds a digest, so that its content can never change.
func (r Reference) Pinned() bool {
	_, ok := r.ref.(name.Digest)
	return ok
}
