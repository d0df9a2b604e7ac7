//go:build lustre

package fsx

import (
	"path/filepath"
	"testing"

	"github.com/lustre-agent/lustre-agent/integration/lab"
)

const mountPoint = "/mnt/testfs"

// stockClient boots a guest that has mounted the server with Lustre's own tools, and has the agent's binary.
func stockClient(t testing.TB, l *lab.Lab, server *lab.Server, version string) *lab.Guest {
	binary, err := lab.Build("agent/cmd/lustre-agent")
	lab.Check(t, err)
	g := l.Guest(t, lab.GuestOptions{Lustre: version})
	lab.Check(t, g.InstallLustreTools(lab.Context(t)))
	lab.Check(t, g.Install(lab.Context(t), binary, "/usr/local/bin/lustre-agent"))
	g.Sh(t, "modprobe lustre; mkdir -p %[2]s; mount -t lustre %[1]s %[2]s", server.Source("testfs"), mountPoint)
	return g
}

func setCoordinator(t testing.TB, server *lab.Server, command, state string) {
	server.Sh(t, "lctl set_param mdt.*.hsm_control=%s", command)
	server.Await(t, "lctl get_param -n mdt.*.hsm_control | grep %s", state)
}

// startCopytool plays the part of S3, with an archive on the guest's own disk.
func startCopytool(t testing.TB, g *lab.Guest) {
	tree, err := lab.FindLustre(g.Lustre)
	lab.Check(t, err)
	lab.Check(t, g.Install(lab.Context(t), filepath.Join(tree.Dir, "usr/sbin/lhsmtool_posix"), "/usr/local/bin/lhsmtool_posix"))
	g.Sh(t, "mkdir -p /archive; lhsmtool_posix --hsm-root /archive %s >/tmp/copytool.log 2>&1 &", mountPoint)
}

// archiveAndRelease leaves the data of the files that pattern matches only in the copytool's archive.
func archiveAndRelease(t testing.TB, g *lab.Guest, pattern string) {
	g.Sh(t, "sync; lfs hsm_archive %s", pattern)
	g.Await(t, "! lfs hsm_state %s | grep -v archived", pattern)
	g.Await(t, "lfs hsm_release %s", pattern)
}
