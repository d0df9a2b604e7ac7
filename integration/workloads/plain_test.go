//go:build lustre

package workloads

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/csi/claimdir"
	"github.com/lustre-agent/lustre-agent/integration/lab"
)

const startAgent = "systemd-run --collect --unit=agent lustre-agent run --config /etc/fs.yaml --kubelet-dir /var/lib/kubelet"

// bootPlainNode returns a guest whose agent has source ready at /mnt/fs. The program podvolumes takes the kubelet's place.
func bootPlainNode(t testing.TB, l *lab.Lab, source string) *lab.Guest {
	node := l.Guest(t, lab.GuestOptions{Lustre: "2.17", MemoryMiB: 3072, CPUs: 2})
	for name, pkg := range map[string]string{"lustre-agent": "agent/cmd/lustre-agent", "podvolumes": "integration/cmd/podvolumes"} {
		program, err := lab.Build(pkg)
		lab.Check(t, err)
		lab.Check(t, node.Install(lab.Context(t), program, "/usr/local/bin/"+name))
	}
	lab.Check(t, node.WriteFile(lab.Context(t), "/etc/fs.yaml", fmt.Appendf(nil,
		"apiVersion: lustre-agent.io/v1\nkind: LustreFileSystem\nmetadata: {name: fs}\nspec: {source: %q, mountRoot: /mnt/fs}\n", source)))
	node.Sh(t, "mkdir -p /var/lib/kubelet/plugins_registry; "+startAgent)
	node.Await(t, "busybox wget -qO- 127.0.0.1:9988/readyz")
	return node
}

// TestPluginOnLustre is the node's half of TestWorkloads, at a small part of the cost.
func TestPluginOnLustre(t *testing.T) {
	l := lab.New(t)
	server := l.Server(t, lab.ServerOptions{}, "testfs")
	node := bootPlainNode(t, l, server.Source("testfs"))
	const mount = "/var/lib/kubelet/pods/job/mount"
	refused := func(t *testing.T, script, words string) {
		t.Helper()
		_, err := node.Run(lab.Context(t), script)
		wantError(t, err, words)
	}
	claimsLife := func(t *testing.T, parent string) {
		// The lab's server takes the project ID, even from a squashed root, and has no quotas.
		const noQuota = "read the quota of project"
		d := claimdir.Directory{Parent: parent, Name: "uid", Owner: &claimdir.Owner{UID: 1300, GID: 1400}, Mode: 0o2770, Bytes: 1 << 30}
		spelt := func() string { data, _ := json.Marshal(d); return lab.Quote(string(data)) }
		var made claimdir.Made
		lab.Check(t, json.Unmarshal([]byte(node.Sh(t, "podvolumes make %s", spelt())), &made))
		if d.Inode = made.Inode; !strings.Contains(made.NoQuota, noQuota) {
			t.Errorf("the size is not enforced because %q, want %q", made.NoQuota, noQuota)
		}
		dir := "/mnt/fs/" + parent + "/uid"
		want(t, "the directory", node.Sh(t, "stat -c '%%u:%%g %%a' %s", dir), "1300:1400 2770")
		node.Sh(t, "setpriv --reuid 1300 --regid 1400 --clear-groups sh -ec 'cd %s; mkdir -p a/b; echo x > a/b/c; chmod 0 a/b; chmod 700 a'", dir)
		node.Sh(t, "podvolumes -subdirectory %s/uid publish job; podvolumes unpublish job", parent)

		// The lab's server has no symbolic links, so the tests of agent/csi show those on a tmpfs.
		d.Inode++
		refused(t, "podvolumes remove "+spelt(), "is not the directory that was made")
		d.Inode--
		want(t, "the removal", node.Sh(t, "podvolumes remove %s; ls -A /mnt/fs/%s", spelt(), parent), "true")
	}
	t.Run("directory", func(t *testing.T) { claimsLife(t, "claims") })
	t.Run("root squash", func(t *testing.T) {
		node.Sh(t, "mkdir -m 711 /mnt/fs/squashed; chown 99:99 /mnt/fs/squashed")
		server.Sh(t, "lctl set_param mdt.*.root_squash=99:99")
		defer server.Sh(t, "lctl set_param mdt.*.root_squash=0:0")
		claimsLife(t, "squashed")
	})
	t.Run("restart and dead server", func(t *testing.T) {
		node.Sh(t, "mkdir /mnt/fs/part; podvolumes -subdirectory part publish job; echo before > %s/file", mount)
		before := node.Sh(t, "grep %s /proc/1/mountinfo", mount)
		node.Sh(t, "systemctl stop agent; echo between >> %s/file; sync; "+startAgent, mount)
		node.Await(t, "podvolumes -subdirectory part publish job")
		want(t, "the bind", node.Sh(t, "grep %s /proc/1/mountinfo", mount), before)

		l.Fault(t, lab.Fault{Kind: lab.Blackhole, Server: server.Addr()})
		start := time.Now()
		node.Sh(t, "podvolumes unpublish job; test ! -e %s", mount)
		t.Logf("with the server dead, the volume was gone in %v", time.Since(start))
	})
	t.Run("reboot", func(t *testing.T) {
		lab.Check(t, node.Shutdown(lab.Context(t)))
		heal := l.Fault(t, lab.Fault{Kind: lab.Blackhole, Server: server.Addr()})
		lab.Check(t, node.PowerOn(lab.Context(t)))
		node.Sh(t, startAgent)
		t.Log(node.Await(t, "podvolumes publish job 2>&1 | grep 'file system fs is not ready on this node'"))
		node.Sh(t, "! grep %s /proc/1/mountinfo", mount)
		heal()
		node.Await(t, "podvolumes publish job")
		want(t, "the file", node.Sh(t, "cat %s/part/file", mount), "before\nbetween")
	})
}
