package modules

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/lustre-agent/lustre-agent/kmod"
	"github.com/lustre-agent/lustre-agent/kmod/oci"
)

// openShiftRegistry is the name of OpenShift's own registry, without the port.
const openShiftRegistry = "image-registry.openshift-image-registry.svc"

var ecrRegistry = regexp.MustCompile(`^\d+\.dkr[.-]ecr`)

// client has the agent's own pull secret, then the node's, and the names and authorities that the node knows.
func (c *imageCache) client(ref oci.Reference) oci.Client {
	client := oci.Client{
		AuthFiles: []string{
			os.Getenv("REGISTRY_AUTH_FILE"),
			filepath.Join(c.secretDir, "pull-secret.json"),
			filepath.Join(c.secretDir, "pull-secret.dockercfg"),
			resolve(c.hostRoot, "/var/lib/kubelet/config.json"),
			resolve(c.hostRoot, "/etc/mco/internal-registry-pull-secret.json"),
		},
		// The pod's own file is a copy from when it started. On a new node OpenShift may list its registry only later.
		HostsFile: resolve(c.hostRoot, "/etc/hosts"),
	}
	for _, file := range []string{"/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/certs/ca-certificates.crt"} {
		client.CAFiles = append(client.CAFiles, resolve(c.hostRoot, file))
	}
	registry, _, _ := strings.Cut(ref.String(), "/")
	for _, dir := range []string{"/etc/containers/certs.d", "/etc/docker/certs.d", "/etc/containerd/certs.d"} {
		client.CAFiles = append(client.CAFiles, resolve(c.hostRoot, filepath.Join(dir, registry, "ca.crt")))
	}
	return client
}

// pullProblem describes a pull that failed for another cause than the image's absence.
func (c *imageCache) pullProblem(image string, err error) *kmod.Problem {
	return &kmod.Problem{
		Reason:  waiting,
		Message: asOnHost(c.hostRoot, fmt.Sprintf("cannot pull %s: %v", image, err)),
		Fix:     pullFix(image, err) + "; the agent keeps trying",
	}
}

func pullFix(image string, err error) string {
	registry, repository, _ := strings.Cut(image, "/")
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	answer, answered := errors.AsType[*transport.Error](err)
	denied := answered && (answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden)
	switch {
	case untrusted:
		return fmt.Sprintf("put the registry's authority in /etc/containers/certs.d/%s/ca.crt on the node", registry)
	case denied && ecrRegistry.MatchString(registry):
		return "name a Secret for ECR in the chart's agent.modulePullSecret, and have something renew it: " +
			"an ECR login lasts 12 hours, and the node's credential helpers are not run"
	case denied && strings.HasPrefix(registry, openShiftRegistry+":"):
		project, _, _ := strings.Cut(repository, "/")
		return fmt.Sprintf(`let the nodes pull with "oc policy add-role-to-user system:image-puller `+
			`system:serviceaccount:openshift-machine-config-operator:machine-os-puller -n %s", `+
			"or name the Secret of an account that may in the chart's agent.modulePullSecret", project)
	case denied:
		return "check the image's name, and name a Secret that may pull it in the chart's agent.modulePullSecret " +
			"(without Kubernetes, a file in REGISTRY_AUTH_FILE); the node's credential helpers are not run"
	}
	return "check the image's name, the pull secret and the way from this node to the registry; " +
		"if the node pulls through a mirror, name the mirror in modules.bundles, as registries.conf is not read"
}
