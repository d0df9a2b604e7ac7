package oci

import (
	"context"
	"errors"
	"io/fs"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/lustre-agent/lustre-agent/kmod"
)

// Nearest returns the image that source names for a kernel. If the registry has none, and the tag holds
// [KernelPlaceholder], it returns that of the nearest older kernel of the same kind, whose modules may fit.
// If there is neither, the error is [fs.ErrNotExist].
func (c Client) Nearest(ctx context.Context, source, kernel string) (ref Reference, digest string, err error) {
	if ref, err = ParseReference(source, kernel); err != nil {
		return ref, "", err
	}
	digest, err = c.Digest(ctx, ref)
	if !errors.Is(err, fs.ErrNotExist) {
		return ref, digest, err
	}
	older, found := c.findOlder(ctx, source, ref)
	if !found {
		return ref, "", err
	}
	digest, err = c.Digest(ctx, older)
	return older, digest, err
}

// findOlder finds none in a registry that will not list its tags.
func (c Client) findOlder(ctx context.Context, source string, exact Reference) (older Reference, found bool) {
	const mark = "KERNEL"
	marked, err := ParseReference(source, mark)
	if err != nil || marked.ref.Context() != exact.ref.Context() || marked.ref.Identifier() == exact.ref.Identifier() {
		return older, false
	}
	s, err := c.newSession(ctx, exact)
	if err != nil {
		return older, false
	}
	tags, err := remote.List(exact.ref.Context(), s.options...)
	if err != nil {
		return older, false
	}
	prefix, suffix, _ := strings.Cut(marked.ref.Identifier(), mark)
	tag := nearestOlder(tags, exact.ref.Identifier(), prefix, suffix)
	return Reference{ref: exact.ref.Context().Tag(tag), plainHTTP: exact.plainHTTP}, tag != ""
}

// numbers are the parts of a release that count up, as against its flavour and architecture.
var numbers = regexp.MustCompile(`\b\d+\b(\.\d+\b)*`)

// nearestOlder returns the last tag before the wanted one that differs from it only in the kernel's numbers, or "".
func nearestOlder(tags []string, wanted, prefix, suffix string) (nearest string) {
	kind := func(tag string) string { return numbers.ReplaceAllString(tag, "0") }
	for _, tag := range tags {
		isSibling := strings.HasPrefix(tag, prefix) && strings.HasSuffix(tag, suffix) && kind(tag) == kind(wanted)
		if isSibling && kmod.CompareReleases(tag, wanted) < 0 && kmod.CompareReleases(tag, nearest) > 0 {
			nearest = tag
		}
	}
	return nearest
}
