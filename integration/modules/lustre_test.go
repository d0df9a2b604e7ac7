//go:build lustre

package modules

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/cluster"
	"github.com/lustre-agent/lustre-agent/integration/lab"
)

const fileSystem = `apiVersion: lustre-agent.io/v1
kind: LustreFileSystem
metadata: {name: scratch}
spec: {source: "%s", mountRoot: /mnt/scratch}
---
apiVersion: v1
kind: Node
metadata: {name: node}
`

const clientConfig = `apiVersion: lustre-agent.io/v1
kind: LustreClientConfig
metadata: {name: all}
spec:
  modules: {upgrade: WhenDrained, bundles: ["%s"], parameters: {%s}}
`

// TestFromRegistryThroughUpgrade takes a guest that has no Lustre through pack, a pull, an upgrade and a reboot.
func TestFromRegistryThroughUpgrade(t *testing.T) {
	old, next := must(lab.FindLustre("2.15"))(t), must(lab.FindLustre("2.17"))(t)
	l := lab.New(t)
	server := l.Server(t, lab.ServerOptions{}, "testfs")
	g := l.Guest(t, lab.GuestOptions{Name: "node", MemoryMiB: 2048})
	c := cluster.Start(t, cluster.Options{Network: &cluster.Network{Address: lab.HostAddr(0), Command: l.Command, Dial: l.DialContext}})

	address := lab.HostAddr(0).String() + ":5000"
	images := &http.Server{Handler: registry.New(registry.Logger(log.New(io.Discard, "", 0))), ReadHeaderTimeout: lab.Patience}
	listener := must(l.Listen("tcp", address))(t)
	go func() { _ = images.Serve(listener) }()
	defer images.Close()
	image := func(tree lab.LustreTree) string {
		return "http://" + address + "/lustre:" + tree.Version + "-${KERNEL_FULL_VERSION}"
	}
	for _, tree := range []lab.LustreTree{old, next} {
		// Without their debugging data the modules are a tenth of the size, which spares the emulated guest minutes.
		stripped := filepath.Join(t.TempDir(), "modules")
		sh(t, `cp -r "$1" "$2"; find "$2" -name '*.ko' -exec strip --strip-debug {} +`, tree.ModulesDir(), stripped)
		t.Log(sh(t, `nsenter --net="$1" lustre-agent kmod pack --root "$2" --to-image "$3" "$4"`, l.Namespace(), must(lab.KernelDir(tree.Kernel))(t), image(tree), stripped))
	}

	lab.Check(t, g.Install(lab.Context(t), must(buildAgent())(t), "/usr/local/bin/lustre-agent"))
	lab.Check(t, g.WriteFile(lab.Context(t), "/etc/kubeconfig", cluster.KubeconfigFor(c.Config)))
	start := func() {
		g.Sh(t, "systemd-run --unit=agent --setenv=KUBECONFIG=/etc/kubeconfig --setenv=NODE_NAME=node lustre-agent run")
	}
	defer func() {
		if t.Failed() {
			t.Log(g.Run(lab.Context(t), "journalctl -u agent -o cat | tail -60"))
		}
	}()
	await := func(what string, done func(snapshot.Modules) bool) {
		t.Helper()
		lab.Eventually(t, func(ctx context.Context) error {
			time.Sleep(time.Second)
			request := must(http.NewRequestWithContext(ctx, http.MethodGet, "http://"+g.Addr().String()+":9988/status", nil))(t)
			response, err := l.HTTPClient().Do(request)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			var node snapshot.Node
			if err := json.NewDecoder(response.Body).Decode(&node); err != nil || !node.Ready || node.FileSystem("scratch") == nil || !done(node.Modules) {
				return fmt.Errorf("waiting until %s: %+v, pending %+v, %+v, %+v: %w", what, node.Modules, node.Modules.Pending, node.LNet.Verdict, node.Mounts, err)
			}
			t.Logf("%s: %s; pending: %+v", what, node.Modules.Message, node.Modules.Pending)
			return nil
		})
	}
	settled := func(tree lab.LustreTree) func(snapshot.Modules) bool {
		return func(m snapshot.Modules) bool { return m.Version == tree.Version && m.Pending == nil }
	}
	configure := func(tree lab.LustreTree, parameters string) {
		lab.Check(t, c.Apply(fmt.Sprintf(clientConfig, image(tree), parameters)))
	}

	configure(old, "")
	lab.Check(t, c.Apply(fmt.Sprintf(fileSystem, server.Source("testfs"))))
	start()
	await("mounted", settled(old))
	const checksum, mountID = "sha256sum /mnt/scratch/data", "grep ' /mnt/scratch ' /proc/self/mountinfo"
	sum := g.Sh(t, "head -c 8M /dev/urandom >/mnt/scratch/data; sync; "+checksum)
	mount := g.Sh(t, mountID)
	intact := func(tree lab.LustreTree) {
		t.Helper()
		if got := g.Sh(t, "cat /sys/fs/lustre/version; "+checksum); got != tree.Version+"\n"+sum {
			t.Fatalf("got %q; want version %s and %q", got, tree.Version, sum)
		}
	}

	// A value that only the module itself refuses: there are not so many CPUs.
	configure(next, `libcfs: {cpu_pattern: "0[999]"}, lnet: {cpu_pattern: "0[999]"}`)
	g.Sh(t, "systemd-run --unit=job --working-directory=/mnt/scratch sleep infinity")
	must(c.Kubectl("cordon", "node"))(t)
	await("the upgrade is pending", func(m snapshot.Modules) bool { return m.Pending != nil && m.Pending.Version == next.Version })
	time.Sleep(20 * time.Second) // Long enough for the agent to have tried, if it were going to.
	if got := g.Sh(t, mountID); got != mount {
		t.Fatalf("under a job the mount changed from %q to %q", mount, got)
	}
	g.Sh(t, "systemctl stop job")
	await("it went back", func(m snapshot.Modules) bool {
		return m.Version == old.Version && m.Pending != nil && m.Pending.Failed && strings.Contains(m.Pending.Message, "cpu_pattern")
	})
	intact(old)

	configure(next, "")
	await("upgraded", settled(next))
	intact(next)

	lab.Check(t, images.Close())
	lab.Check(t, g.Reboot(lab.Context(t)))
	start()
	await("mounted after a reboot with no registry", settled(next))
	intact(next)

	g.Sh(t, "mkdir /lib/modules/6.99.0-test; touch /lib/modules/6.99.0-test/modules.builtin")
	await("warned of the next kernel", func(m snapshot.Modules) bool {
		return slices.ContainsFunc(m.NextKernels, func(k snapshot.NextKernel) bool { return k.Release == "6.99.0-test" && !k.Usable })
	})
	wantText(t, g.Sh(t, "lustre-agent status"), "6.99.0-test")
	g.Await(t, "busybox wget -qO- http://127.0.0.1:9988/metrics | grep 6.99.0-test")
	cluster.Eventually(t, func() error {
		if events, err := c.Kubectl("get", "events", "--all-namespaces"); err != nil || !strings.Contains(events, "6.99.0-test") {
			return fmt.Errorf("no event names the kernel: %s: %w", events, err)
		}
		return nil
	})
}
