//go:build kernel

package bind

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/lustre-agent/lustre-agent/agent/csi/beneath"
	"github.com/lustre-agent/lustre-agent/integration/ownmounts"
)

func TestMain(m *testing.M) {
	ownmounts.Enter()
	os.Exit(m.Run())
}

func TestABindKeepsTheHostMountsRestrictions(t *testing.T) {
	host, pods := ownmounts.Tmpfs(t), ownmounts.Tmpfs(t)
	if err := unix.Mount("", host, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		t.Fatal(err)
	}
	for name, readOnly := range map[string]bool{"writable": false, "read-only": true} {
		target := filepath.Join(pods, name)
		if err := bind(Request{From: beneath.Mount{Path: host, Type: "tmpfs"}, Target: target, ReadOnly: readOnly}); err != nil {
			t.Fatal(err)
		}
		var stat unix.Statfs_t
		if err := unix.Statfs(target, &stat); err != nil {
			t.Fatal(err)
		}
		const want = unix.ST_NOSUID | unix.ST_NODEV | unix.ST_NOEXEC
		if stat.Flags&want != want || (stat.Flags&unix.ST_RDONLY != 0) != readOnly {
			t.Errorf("the %s bind has the flags %#x; want nosuid, nodev and noexec (%#x) among them", name, stat.Flags, want)
		}
	}
}
