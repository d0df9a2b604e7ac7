package modules

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/kmod/oci"
)

// TestMain keeps the names of registries on this machine: they reach neither a name server nor a proxy.
func TestMain(m *testing.M) {
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("these tests have no name server")
	}}
	if err := errors.Join(os.Setenv("NO_PROXY", "*"), os.Unsetenv("REGISTRY_AUTH_FILE")); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// privateRegistry is on loopback, has an image for the running kernel, and serves only this login.
type privateRegistry struct {
	// The ports of the same registry with and without TLS. The certificate is for example.com.
	tlsPort, plainPort string
	authority          string
}

const goodLogin = "<token>:s3cret"

func startPrivateRegistry(t *testing.T) privateRegistry {
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	open := httptest.NewServer(store)
	defer open.Close()
	h := newHost(t)
	ref, err := oci.ParseReference(open.URL+"/lustre-agent/lustre:1", running)
	if err != nil {
		t.Fatal(err)
	}
	content := oci.Content{Dir: h.root + h.bundle("/b", running, "2.15.6"), Kernels: []string{running}, Arch: "amd64"}
	if _, err := (oci.Client{}).Push(t.Context(), content, ref); err != nil {
		t.Fatal(err)
	}

	guarded := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user+":"+password != goodLogin {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		store.ServeHTTP(w, r)
	})
	plain := httptest.NewServer(guarded)
	t.Cleanup(plain.Close)
	secure := httptest.NewUnstartedServer(guarded)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	t.Cleanup(secure.Close)
	return privateRegistry{
		tlsPort:   fmt.Sprint(secure.Listener.Addr().(*net.TCPAddr).Port),
		plainPort: fmt.Sprint(plain.Listener.Addr().(*net.TCPAddr).Port),
		authority: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})),
	}
}

func dockercfg(registry, login string) string {
	return fmt.Sprintf(`{%q: {"auth": %q}}`, registry, base64.StdEncoding.EncodeToString([]byte(login)))
}

func dockerconfigjson(registry, login string) string {
	return `{"auths": ` + dockercfg(registry, login) + `}`
}

// pullWith returns the verdict once the first pull has ended. The host has the given files, the pod's /secrets among them.
func pullWith(t *testing.T, registry string, files map[string]string) Result {
	t.Helper()
	h := newHost(t)
	h.images.secretDir = filepath.Join(h.root, "secrets")
	for file, text := range files {
		h.write(file, text)
	}
	wanted := Wanted{Bundles: []string{registry + "/lustre-agent/lustre:1"}}
	return h.await(wanted, func(r Result) bool { return !strings.Contains(r.Message, "pulling ") })
}

func TestPullFromAPrivateRegistry(t *testing.T) {
	r := startPrivateRegistry(t)
	local := "127.0.0.1:" + r.plainPort
	named := "example.com:" + r.tlsPort
	const kubelet, openShift = "var/lib/kubelet/config.json", "etc/mco/internal-registry-pull-secret.json"
	for _, tt := range []struct {
		name, registry string
		files          map[string]string
	}{
		{"a dockerconfigjson Secret", local, map[string]string{"secrets/pull-secret.json": dockerconfigjson(local, goodLogin)}},
		{"a dockercfg Secret", local, map[string]string{"secrets/pull-secret.dockercfg": dockercfg(local, goodLogin)}},
		{"the Secret comes before the node's login", local, map[string]string{
			"secrets/pull-secret.dockercfg": dockercfg(local, goodLogin),
			kubelet:                         dockerconfigjson(local, "node:wrong"),
		}},
		{"OpenShift's own registry, with only what the node has", named, map[string]string{
			kubelet:     dockerconfigjson("registry.example.net", "node:other"),
			openShift:   dockerconfigjson(named, goodLogin),
			"etc/hosts": "127.0.0.1 localhost\n127.0.0.1 example.com example.com.cluster.local # generated\n",

			"etc/docker/certs.d/" + named + "/ca.crt": r.authority,
		}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			if got := pullWith(t, tt.registry, tt.files); !strings.Contains(got.Message, errNoLoading.Error()) {
				t.Errorf("got %+v; want it to get as far as loading", got.Verdict)
			}
		})
	}
}

func TestAFailedPullSaysWhatToDo(t *testing.T) {
	r := startPrivateRegistry(t)
	local := "127.0.0.1:" + r.plainPort
	ecr := "1.dkr.ecr.test:" + r.plainPort
	openShift := "image-registry.openshift-image-registry.svc:" + r.plainPort
	const hosts = "127.0.0.1 example.com 1.dkr.ecr.test image-registry.openshift-image-registry.svc # absent.test\n"
	for _, tt := range []struct {
		name, registry, file, text string
		message, next              []string
	}{
		{
			name: "no login at all", registry: local,
			message: []string{"Unauthorized", "anonymous", "no pull secret"},
			next:    []string{"agent.modulePullSecret", "credential helper"},
		},
		{
			name: "a Secret for another registry", registry: local,
			file: "secrets/pull-secret.json", text: dockerconfigjson("registry.example.net", goodLogin),
			message: []string{"anonymous", "no login for " + local, "/secrets/pull-secret.json"},
		},
		{
			name: "OpenShift with no registry of its own leaves a blank file", registry: local,
			file: "etc/mco/internal-registry-pull-secret.json", text: "\n",
			message: []string{"anonymous", " in /etc/mco/internal-registry-pull-secret.json"},
		},
		{
			name: "an ECR login that has expired", registry: "http://" + ecr,
			file: "secrets/pull-secret.json", text: dockerconfigjson(ecr, "AWS:old-s3cret"),
			message: []string{"Unauthorized", "the login for " + ecr, "/secrets/pull-secret.json"},
			next:    []string{"12 hours", "credential helper"},
		},
		{
			name: "OpenShift's node may not pull from the project", registry: "http://" + openShift,
			file: "etc/mco/internal-registry-pull-secret.json", text: dockerconfigjson(openShift, "<token>:other-s3cret"),
			message: []string{" in /etc/mco/internal-registry-pull-secret.json"},
			next:    []string{"system:image-puller", "machine-os-puller", "-n lustre-agent"},
		},
		{
			name: "a Secret that is cut short", registry: local,
			file: "secrets/pull-secret.json", text: `{"auths": {"` + local + `": {"password": "s3cret`,
			message: []string{"pull-secret.json is not a pull secret"},
		},
		{
			name: "an unknown authority", registry: "example.com:" + r.tlsPort,
			message: []string{"certificate"},
			next:    []string{"/etc/containers/certs.d/example.com:" + r.tlsPort + "/ca.crt"},
		},
		{
			name: "a disconnected node", registry: "absent.test:" + r.tlsPort,
			message: []string{"lookup absent.test"},
			next:    []string{"mirror", "modules.bundles"},
		},
	} {
		t.Run(tt.name, func(t *testing.T) {
			files := map[string]string{"etc/hosts": hosts}
			if tt.file != "" {
				files[tt.file] = tt.text
			}
			got := pullWith(t, tt.registry, files)
			(&host{T: t}).want(got, snapshot.WaitingForModules, tt.message...)
			for _, part := range tt.next {
				if !strings.Contains(got.Next, part) {
					t.Errorf("the next step %q does not say %q", got.Next, part)
				}
			}
			if strings.Contains(got.Message, "s3cret") {
				t.Errorf("%q gives the password away", got.Message)
			}
		})
	}
}
