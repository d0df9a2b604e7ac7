package kubenode

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"text/template"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lustre-agent/lustre-agent/integration/cluster"
	"github.com/lustre-agent/lustre-agent/integration/lab"
)

//go:embed files
var files embed.FS

// cniPlugins is where Debian's and Ubuntu's containernetworking-plugins package puts them.
const cniPlugins = "/usr/lib/cni/"

// NodeOptions describe a node. The zero value is a good one.
type NodeOptions struct {
	// GuestOptions has other defaults here: the name "node" and 3 GiB.
	lab.GuestOptions
	// KubeletFlags hold no blanks, as in "--register-with-taints=lustre-agent.io/not-ready:NoSchedule".
	KubeletFlags []string
}

// Join boots a guest, makes it a node that has [AgentImage] and [WorkloadImage], and waits until that is Ready.
// The node comes back by itself after [lab.Guest.Reboot].
func (c *Cluster) Join(t testing.TB, options NodeOptions) *lab.Guest {
	t.Helper()
	options.Name = cmp.Or(options.Name, "node")
	options.MemoryMiB = cmp.Or(options.MemoryMiB, 3072)
	g := c.Lab.Guest(t, options.GuestOptions)
	t.Cleanup(func() {
		if t.Failed() {
			const script = "journalctl --output=cat --unit=kubelet | grep -vE 'filesystem info|Housekeeping' | tail -20 | cut -c1-400"
			journal, _ := g.Run(lab.Context(t), script) // it may be off
			t.Logf("%s\nthe kubelet of %s:\n%s", c.Describe(), g.Name, journal)
		}
	})
	c.configure(t, g, options.KubeletFlags)
	kubelet, err := exec.LookPath("kubelet")
	lab.Check(t, err)
	lab.Check(t, g.Install(lab.Context(t), kubelet, "/usr/local/bin/kubelet"))
	for _, plugin := range []string{"ptp", "host-local", "loopback"} {
		lab.Check(t, g.Install(lab.Context(t), cniPlugins+plugin, "/opt/cni/bin/"+plugin))
	}
	if g.Profile.Relabels() {
		// The layers of images inherit this label. A confined container cannot map its own program without it.
		g.Sh(t, "mkdir -p /var/lib/containerd; chcon -R -t image_layer_t /var/lib/containerd")
	}
	g.Sh(t, "systemctl enable --now kubelet")

	archives, err := c.images()
	lab.Check(t, err)
	for _, archive := range archives {
		g.Sh(t, "ctr --namespace=k8s.io images import %s", archive)
	}
	// So that a test may pull the plug.
	g.Sh(t, "sync")
	c.AwaitNode(t, g.Name, "Ready and open to pods", func(node *corev1.Node) bool {
		for _, taint := range node.Spec.Taints {
			if strings.HasPrefix(taint.Key, "node.kubernetes.io/") {
				return false
			}
		}
		return true
	})
	return g
}

func (c *Cluster) configure(t testing.TB, g *lab.Guest, flags []string) {
	t.Helper()
	credentials, err := c.User("system:node:"+g.Name, "system:nodes")
	lab.Check(t, err)
	pods := fmt.Sprintf("10.88.%d.0/24", g.Addr().As4()[3])
	run(t, c.Lab.Command("ip", "route", "replace", pods, "via", g.Addr().String()))
	embedded := func(name string) []byte {
		content, err := files.ReadFile("files/" + name)
		lab.Check(t, err)
		return content
	}
	var containerd bytes.Buffer
	lab.Check(t, template.Must(template.ParseFS(files, "files/containerd.toml")).Execute(&containerd, struct {
		Relabels bool
		Registry string
	}{g.Profile.Relabels(), Registry}))
	for path, content := range map[string][]byte{
		"/etc/containerd/config.toml":         containerd.Bytes(),
		"/etc/systemd/system/kubelet.service": embedded("kubelet.service"),
		"/etc/kubernetes/kubelet.yaml":        embedded("kubelet.yaml"),
		"/etc/kubernetes/flags":               fmt.Appendf(nil, "FLAGS=--node-ip=%s %s\n", g.Addr(), strings.Join(flags, " ")),
		"/etc/kubernetes/kubeconfig":          cluster.KubeconfigFor(credentials),
		"/etc/kubernetes/ca.crt":              credentials.CAData,
		"/etc/kubernetes/kubelet.crt":         credentials.CertData,
		"/etc/kubernetes/kubelet.key":         credentials.KeyData,
		"/etc/cni/net.d/lab.conflist": fmt.Appendf(nil, `{"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "ptp",
			"ipam": {"type": "host-local", "subnet": %q, "routes": [{"dst": "0.0.0.0/0"}], "dataDir": "/run/cni"}}]}`, pods),
	} {
		lab.Check(t, g.WriteFile(lab.Context(t), path, content))
	}
}

// AwaitNode waits until the Node is as want describes it, and returns it.
func (c *Cluster) AwaitNode(t testing.TB, name, want string, is func(*corev1.Node) bool) (node *corev1.Node) {
	t.Helper()
	lab.Eventually(t, func(ctx context.Context) (err error) {
		if node, err = c.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}); err == nil && !is(node) {
			err = fmt.Errorf("node %s is not %s: labels %v, taints %v, conditions %v", name, want, node.Labels, node.Spec.Taints, node.Status.Conditions)
		}
		return err
	})
	return node
}

// AwaitLabel waits until the Node has this label. An empty value waits until the label is gone.
func (c *Cluster) AwaitLabel(t testing.TB, name, key, value string) {
	t.Helper()
	c.AwaitNode(t, name, fmt.Sprintf("labelled %s=%q", key, value), func(node *corev1.Node) bool { return node.Labels[key] == value })
}
