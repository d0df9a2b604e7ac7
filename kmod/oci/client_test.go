package oci

import (
	"bytes"
	"encoding/pem"
	"errors"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"golang.org/x/text/encoding/unicode"

	"github.com/lustre-agent/lustre-agent/integration/standin/synth"
	"github.com/lustre-agent/lustre-agent/kmod"
)

func TestParseReference(t *testing.T) {
	const refused = ""
	for _, tt := range []struct {
		in, want  string
		plainHTTP bool
	}{
		{"registry.example.com/lustre:2.15-${KERNEL_FULL_VERSION}", "registry.example.com/lustre:2.15-5.14.0_rt", false},
		{"docker://10.0.0.1:5000/lustre:1", "10.0.0.1:5000/lustre:1", false},
		{"http://10.0.0.1:5000/lustre:1", "10.0.0.1:5000/lustre:1", true},
		{"127.0.0.1:5000/lustre:1", "127.0.0.1:5000/lustre:1", true},
		{"var/lib/modules", refused, false},
		{"lustre:2.15", refused, false},
		{"registry.example.com/lustre:$KVER", refused, false},
	} {
		ref, err := ParseReference(tt.in, "5.14.0+rt")
		if (err != nil) != (tt.want == refused) || err == nil && (ref.String() != tt.want || ref.plainHTTP != tt.plainHTTP) {
			t.Errorf("ParseReference(%q) = %+v, %v; want %q", tt.in, ref, err, tt.want)
		}
		if err != nil {
			continue
		}
		if again := reference(t, ref.Source()); again.String() != tt.want || again.plainHTTP != tt.plainHTTP {
			t.Errorf("%q is spelt %q, which reads back as %+v", tt.in, ref.Source(), again)
		}
	}
}

func reference(t *testing.T, s string) Reference {
	t.Helper()
	ref, err := ParseReference(s, "6.1.0")
	if err != nil {
		t.Fatal(err)
	}
	return ref
}

func quietRegistry() http.Handler { return registry.New(registry.Logger(log.New(io.Discard, "", 0))) }

func TestPushAndPull(t *testing.T) {
	var tampering atomic.Bool
	store := quietRegistry()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "node" || password != "secret" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		} else if tampering.Load() && strings.Contains(r.URL.Path, "/blobs/") {
			answer := httptest.NewRecorder()
			store.ServeHTTP(answer, r)
			answer.Body.Bytes()[4]++ // The time in gzip's header, which only the digest covers.
			_, _ = w.Write(answer.Body.Bytes())
		} else {
			store.ServeHTTP(w, r)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	host, dir := server.Listener.Addr().String(), t.TempDir()
	synth.WriteFile(t, dir+"/ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	synth.WriteFile(t, dir+"/auth.json", `{"auths": {"https://`+host+`/v1/": {"auth": "d3Jvbmc6d3Jvbmc="}, "`+host+`/site": {"auth": "bm9kZTpzZWNyZXQ="}}}`)
	synth.Write(t, filepath.Join(dir, "bundle", tree), synth.Client("6.1.0", "2.15.6")...)
	client := Client{AuthFiles: []string{dir + "/absent", dir + "/auth.json"}, CAFiles: []string{dir + "/ca.pem"}}
	content := Content{Dir: dir + "/bundle", Kernels: []string{"6.1.0"}, Arch: "amd64"}

	tag := reference(t, host+"/site/lustre:"+KernelPlaceholder)
	digest, err := client.Push(t.Context(), content, tag)
	if err != nil {
		t.Fatal(err)
	}
	if again, err := client.WriteArchive(t.Context(), content, &bytes.Buffer{}); err != nil || again != digest {
		t.Errorf("the same content has the digests %s and %s: %v", digest, again, err)
	}
	layered := Content{Dir: dir + "/next", Kernels: []string{"6.2.0"}, Arch: "amd64", Base: &tag}
	synth.Write(t, filepath.Join(layered.Dir, kmod.BundleTrees, "6.2.0"), synth.Client("6.2.0", "2.15.6")...)
	if _, err := client.Push(t.Context(), layered, reference(t, host+"/site/lustre:layered")); err != nil {
		t.Fatal(err)
	}
	for _, source := range []string{tag.String(), host + "/site/lustre@" + digest, host + "/site/lustre:layered"} {
		kernel := kmod.NewKernel("6.1.0")
		bundle, err := client.PullBundle(t.Context(), source, kernel, t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		if _, err := kernel.FindClient(bundle, nil, nil); err != nil {
			t.Errorf("%s: %v", source, err)
		}
	}

	if _, err := client.Pull(t.Context(), reference(t, host+"/site/lustre:absent"), "amd64", t.TempDir()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing tag gives %v", err)
	}
	refuses := func(c Client, ref Reference, want string) {
		t.Helper()
		if _, err := c.Pull(t.Context(), ref, "amd64", t.TempDir()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
	refuses(client, reference(t, host+"/siteother/lustre:1"), "pull secret")
	refuses(Client{AuthFiles: client.AuthFiles}, tag, "certificate")
	tampering.Store(true)
	refuses(client, tag, "sha256")
}

// Some registries count each GET of a manifest as a pull, and some give no digest for a HEAD.
func TestDigestFetchesNoManifestIfItNeedNot(t *testing.T) {
	var gets atomic.Int32
	var hideDigest atomic.Bool
	store := quietRegistry()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !strings.Contains(r.URL.Path, "/manifests/"):
		case r.Method == http.MethodGet:
			gets.Add(1)
		case r.Method == http.MethodHead && hideDigest.Load():
			return
		}
		store.ServeHTTP(w, r)
	}))
	defer server.Close()
	var client Client
	dir := t.TempDir()
	synth.Write(t, filepath.Join(dir, tree), synth.Client("6.1.0", "2.15.6")...)
	ref := reference(t, server.Listener.Addr().String()+"/lustre:1")
	if _, err := client.Digest(t.Context(), ref); !errors.Is(err, fs.ErrNotExist) || gets.Load() > 0 {
		t.Errorf("a missing tag gives %v, after %d GETs", err, gets.Load())
	}
	want, err := client.Push(t.Context(), Content{Dir: dir, Kernels: []string{"6.1.0"}, Arch: "amd64"}, ref)
	if err != nil {
		t.Fatal(err)
	}
	for hidden, wantGets := range map[bool]int32{false: 0, true: 1} {
		gets.Store(0)
		hideDigest.Store(hidden)
		if got, err := client.Digest(t.Context(), ref); got != want || gets.Load() != wantGets {
			t.Errorf("got %s, %v after %d GETs; want %s after %d", got, err, gets.Load(), want, wantGets)
		}
	}
}

func TestPlainHTTPIsRefused(t *testing.T) {
	server := httptest.NewServer(quietRegistry())
	defer server.Close()
	ref := reference(t, server.Listener.Addr().String()+"/lustre:1")
	ref.plainHTTP = false // As for any address but loopback.
	if _, err := (Client{}).Digest(t.Context(), ref); err == nil || !strings.Contains(err.Error(), "plain HTTP is refused") {
		t.Errorf("got %v", err)
	}
}

func TestReadPullSecret(t *testing.T) {
	const entries = `{"registry.example.com": {"auth": "bm9kZTpzZWNyZXQ=", "email": "unused"}}`
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(entries)
	for _, tt := range []struct {
		name, text, password string
		refused              bool
	}{
		{name: "dockerconfigjson", text: `{"auths": ` + entries + `, "credsStore": "desktop"}`, password: "secret"},
		{name: "dockercfg", text: entries, password: "secret"},
		{name: "with a byte order mark", text: "\ufeff" + entries, password: "secret"},
		{name: "as PowerShell writes it", text: utf16, password: "secret"},
		{name: "blank", text: "\n"},
		{name: "only docker's settings", text: `{"credsStore": "desktop"}`},
		{name: "a helper keeps the login", text: `{"auths": {"registry.example.com": {}}}`},
		{name: "still in base64", text: "eyJhdXRocyI6e319", refused: true},
		{name: "an entry that is not base64", text: `{"registry.example.com": {"auth": "node:secret"}}`, refused: true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			file := filepath.Join(t.TempDir(), "secret")
			synth.WriteFile(t, file, tt.text)
			read, err := readPullSecret(file)
			scope, entry := bestEntry(read, reference(t, "registry.example.com/lustre:1").ref.Context())
			if (err != nil) != tt.refused || entry.Password != tt.password || (scope == "") != (tt.password == "") {
				t.Errorf("%q gives %q, %+v, %v; want the password %q", tt.text, scope, entry, err, tt.password)
			}
		})
	}
}
