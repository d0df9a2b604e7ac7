//go:build lustre

package release

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lustre-agent/lustre-agent/integration/cluster"
	"github.com/lustre-agent/lustre-agent/integration/kubenode"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/manual"
)

// reader follows the manual on a cluster of two nodes with real Lustre, in a directory outside the checkout.
type reader struct {
	*site
	cluster *kubenode.Cluster
	server  *lab.Server
	dir     string
	// kubeconfig is an administrator's or a tenant's.
	kubeconfig string
	// localise puts the lab's addresses in place of the manual's.
	localise *strings.Replacer
}

// scenes set the stage for the block that has the words of their key.
type scenes map[string]func()

func TestManual(t *testing.T) {
	admin := newReader(t)
	// Each page builds on those before.
	step := func(name string, follow func(*testing.T)) {
		if !t.Run(name, follow) {
			t.FailNow()
		}
	}
	page := func(r reader, page, section string) {
		step(strings.TrimSpace(filepath.Base(page)+" "+section), func(t *testing.T) { r.follow(t, page, section, nil) })
	}

	page(admin, "README.md", "Install")
	page(admin, "docs/admin/uninstall.md", "Stopping the agent")
	for _, section := range []string{"Install the chart", "Install the plugin", "Add a file system"} {
		page(admin, "docs/admin/install.md", section)
	}
	page(admin, "docs/admin/onboard-a-team.md", "")
	tenant := admin.asTenant(t, "climate")
	page(tenant, "docs/tenant/use-storage.md", "")
	page(admin, "docs/admin/slow-or-full.md", "")
	page(admin, "docs/admin/change-a-file-system.md", "")
	step("my-job-hangs.md", func(t *testing.T) {
		heal := admin.lab.Fault(t, lab.Fault{Kind: lab.Blackhole, Server: admin.server.Addr()})
		tenant.follow(t, "docs/tenant/my-job-hangs.md", "", scenes{"kubectl wait": heal})
	})
	page(admin, "docs/admin/maintenance.md", "")
	step("drain-a-node.md", func(t *testing.T) {
		admin.startWorkerOn(t, "gpu-0")
		admin.follow(t, "docs/admin/drain-a-node.md", "", nil)
		admin.awaitWorkerOn(t, "gpu-1")
	})
	page(admin, "docs/admin/upgrade.md", "")
}

func newReader(t *testing.T) reader {
	r := reader{site: newSite(t), dir: t.TempDir()}
	// The older one is last, so that its files are those for download.
	for _, version := range []string{"0.2.0", "0.1.0"} {
		if out, err := r.release("VERSION="+version, "ARCHES=amd64"); err != nil {
			t.Fatalf("make release: %v\n%s", err, out)
		}
	}
	r.cluster = kubenode.New(t, r.lab)
	r.kubeconfig = r.cluster.Kubeconfig
	r.server = r.lab.Server(t, lab.ServerOptions{}, "testfs")
	r.server.Sh(t, "mkdir -p /mnt/testfs; mount -t lustre %s /mnt/testfs; mkdir /mnt/testfs/datasets", r.server.Source("testfs"))
	var node *lab.Guest
	for _, name := range []string{"gpu-0", "gpu-1"} {
		node = r.cluster.Join(t, kubenode.NodeOptions{GuestOptions: lab.GuestOptions{Name: name, Lustre: "2.17", Tracing: true}})
	}
	r.localise = strings.NewReplacer(
		"oci://registry.example.com/hpc", "--plain-http oci://"+plainRegistry,
		"https://downloads.example.com/v0.1.0", r.downloads,
		"10.0.0.1@tcp", r.server.NID(),
		"--image busybox", "--image "+kubenode.WorkloadImage,
		"6.1.0-40-amd64", node.Sh(t, "uname -r"),
		// A wait that is right for a user would hide a failure for too long.
		"--timeout=2h", "--timeout=10m")

	krew, err := exec.LookPath("krew")
	lab.Check(t, err)
	lab.Check(t, os.Symlink(krew, filepath.Join(r.dir, "kubectl-krew")))
	return r
}

// asTenant returns a reader with the role edit in one namespace.
func (r reader) asTenant(t *testing.T, namespace string) reader {
	r.cluster.Ctl(t, "create", "serviceaccount", "member", "--namespace", namespace)
	r.cluster.Ctl(t, "create", "rolebinding", "member", "--namespace", namespace, "--clusterrole=edit", "--serviceaccount="+namespace+":member")
	credentials, err := r.cluster.ServiceAccount(namespace, "member", "")
	lab.Check(t, err)
	r.kubeconfig = cluster.WriteKubeconfig(t, credentials)
	return r
}

// follow runs an sh block once, and a console block until its output is like the sample.
func (r reader) follow(t *testing.T, page, section string, scenes scenes) {
	const setUp = "export KUBECONFIG=%s KREW_NO_UPGRADE_CHECK=1 KREW_ROOT=$PWD/krew PATH=$PWD/krew/bin:$PWD:$PATH\n"
	for _, block := range manual.Blocks(t, page, section) {
		for words, scene := range scenes {
			if strings.Contains(block.Script, words) {
				scene()
			}
		}
		script := fmt.Sprintf(setUp, lab.Quote(r.kubeconfig)) + r.localise.Replace(block.Script)
		if block.Sample == "" {
			t.Logf("%s%s", block.Script, r.mustRun(t, r.dir, script))
			continue
		}
		lab.Eventually(t, func(context.Context) error {
			out, _ := r.run(r.dir, script) // A command that finds a fault exits with 1.
			if word := block.Missing(out); word != "" {
				return fmt.Errorf("%slacks the sample's %q:\n%s", block.Script, word, out)
			}
			t.Logf("%s%s", block.Script, out)
			return nil
		})
	}
}

// startWorkerOn starts a Deployment that has the team's volumes, and would rather be on one node.
func (r reader) startWorkerOn(t *testing.T, node string) {
	lab.Check(t, r.cluster.Apply(fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: climate, name: worker}
spec:
  selector: {matchLabels: {app: worker}}
  template:
    metadata: {labels: {app: worker, lustre-agent.io/mount: "true"}}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: worker, image: %s, command: [sleep, "100000"]}]
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 100, preference: {matchFields: [{key: metadata.name, operator: In, values: [%s]}]}}
`, kubenode.WorkloadImage, node)))
	r.awaitWorkerOn(t, node)
}

func (r reader) awaitWorkerOn(t *testing.T, node string) {
	lab.Eventually(t, func(context.Context) error {
		got, err := r.cluster.Kubectl("get", "pods", "--namespace=climate", "--selector=app=worker", "--output=jsonpath={.items[*]['spec.nodeName','status.phase']}")
		if err == nil && got != node+" Running" {
			return fmt.Errorf("the worker is %q, want it running on %s", got, node)
		}
		return err
	})
}
