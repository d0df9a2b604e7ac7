package oci

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"runtime"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/lustre-agent/lustre-agent/kmod"
)

// absence is an image that does not exist, or that has no modules.
type absence string

func (a absence) Error() string { return string(a) }
func (absence) Unwrap() error   { return fs.ErrNotExist }

// denial is a registry's refusal of a login, or of the lack of one.
type denial struct {
	answer *transport.Error
	login  login
}

func (d denial) Error() string {
	return fmt.Sprintf("the registry answers %q to %s: the pull secret is missing or wrong, or there is no such repository",
		http.StatusText(d.answer.StatusCode), d.login.description)
}

func (d denial) Unwrap() error { return d.answer }

// Client talks to registries. The zero value is anonymous and trusts the system's authorities.
type Client struct {
	// AuthFiles are in the format of a pull secret's .dockerconfigjson or .dockercfg. The first with an entry for the
	// image counts. They are read at each use, and missing ones are passed over.
	AuthFiles []string
	// UserLogins falls back on the logins of docker and podman, which may run their credential helpers.
	UserLogins bool
	// CAFiles hold more authorities to trust, as PEM. Missing ones are passed over.
	CAFiles []string
	// HostsFile, if set, is in the format of /etc/hosts. It is read at each use, and comes before the system's resolver.
	HostsFile string
}

// Digest asks the registry what a reference stands for now.
func (c Client) Digest(ctx context.Context, ref Reference) (string, error) {
	s, err := c.newSession(ctx, ref)
	if err != nil {
		return "", err
	}
	// Some registries count a GET as a pull, so that is only for one whose HEAD gives no digest.
	head, err := remote.Head(ref.ref, s.options...)
	if err == nil {
		return head.Digest.String(), nil
	}
	if err := s.describe(err); errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	descriptor, err := remote.Get(ref.ref, s.options...)
	if err != nil {
		return "", s.describe(err)
	}
	return descriptor.Digest.String(), nil
}

// Pull unpacks the modules of an image into dir, which should be new, and returns the image's digest.
// Of an image for several architectures it takes arch. After an error dir may hold a part: discard it.
// If there is no such image, or it has no modules, the error is [fs.ErrNotExist].
func (c Client) Pull(ctx context.Context, ref Reference, arch, dir string) (string, error) {
	s, err := c.newSession(ctx, ref)
	if err != nil {
		return "", err
	}
	image, digest, err := s.image(arch)
	if err != nil {
		return "", err
	}
	return digest, s.describe(unpack(image, dir))
}

// PullKernel unpacks into dir what [kmod.ReadKernel] reads of an image that has a kernel installed, such as the Driver Toolkit.
func (c Client) PullKernel(ctx context.Context, ref Reference, arch, dir string) error {
	s, err := c.newSession(ctx, ref)
	if err != nil {
		return err
	}
	image, _, err := s.image(cmp.Or(arch, runtime.GOARCH))
	if err != nil {
		return err
	}
	return s.describe(newUnpacker(dir, kmod.IsKernelFile).addImage(image))
}

// PullBundle pulls the image that [Client.Nearest] finds for a kernel into dir, and opens it.
// An image that does not exist gives a [*kmod.Problem].
func (c Client) PullBundle(ctx context.Context, source string, kernel *kmod.Kernel, dir string) (*kmod.Bundle, error) {
	if _, err := ParseReference(source, kernel.Release); err != nil {
		return nil, err
	}
	ref, _, err := c.Nearest(ctx, source, kernel.Release)
	if err == nil {
		_, err = c.Pull(ctx, ref, cmp.Or(kernel.Arch, runtime.GOARCH), dir)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, Absent(ref, kernel.Release, err)
	} else if err != nil {
		return nil, fmt.Errorf("pull %s: %w", ref, err)
	}
	return kmod.OpenBundle("", dir, ref.String())
}

// Absent describes an error of [Client.Pull] that is [fs.ErrNotExist].
func Absent(ref Reference, kernel string, err error) *kmod.Problem {
	return &kmod.Problem{
		Reason: kmod.NoModulesForKernel, Module: "lustre", Message: fmt.Sprintf("no Lustre modules for kernel %s in %s: %v", kernel, ref, err),
		Fix: `push an image for that kernel with "lustre-agent kmod pack"`,
	}
}

// session is how one call reaches one image.
type session struct {
	ref     Reference
	options []remote.Option
	login   login
}

func (s session) image(arch string) (v1.Image, string, error) {
	descriptor, err := remote.Get(s.ref.ref, append(s.options, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))...)
	if err != nil {
		return nil, "", s.describe(err)
	}
	image, err := descriptor.Image()
	return image, descriptor.Digest.String(), s.describe(err)
}

func (s session) describe(err error) error {
	answer, ok := errors.AsType[*transport.Error](err)
	switch {
	case !ok:
		return err
	case answer.StatusCode == http.StatusNotFound:
		return absence("the registry has no such image")
	case answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden:
		return denial{answer, s.login}
	}
	return err
}

func (c Client) newSession(ctx context.Context, ref Reference) (session, error) {
	found, err := c.findLogin(ref.ref.Context())
	if err != nil {
		return session{}, err
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	for _, file := range c.CAFiles {
		pem, err := os.ReadFile(file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return session{}, err
		}
		roots.AppendCertsFromPEM(pem)
	}
	base := remote.DefaultTransport.(*http.Transport).Clone()
	base.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	base.DisableKeepAlives = true // Pulls are rare, and nothing should outlive one.
	if c.HostsFile != "" {
		base.DialContext = dialWithHosts(c.HostsFile, base.DialContext)
	}
	var rt http.RoundTripper = base
	if !ref.plainHTTP {
		rt = tlsOnly{base}
	}
	options := []remote.Option{
		remote.WithContext(ctx), remote.WithAuth(found.auth), remote.WithTransport(rt), remote.WithUserAgent("lustre-agent"),
	}
	return session{ref, options, found}, nil
}

// tlsOnly stops the library from falling back to plain HTTP, as it would for any private address.
type tlsOnly struct{ next http.RoundTripper }

func (t tlsOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, errors.New(`plain HTTP is refused unless the image's name starts with "http://"`)
	}
	return t.next.RoundTrip(request)
}
