package mount

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/coreos/go-systemd/v22/unit"

	"github.com/lustre-agent/lustre-agent/agent/host"
)

// shutdownOrder is a drop-in for the unit that systemd makes for each mount that it sees. Units stop in reverse order:
// pods, then this mount, then the network. A dead server may hold the unmount up for the timeout and no longer.
const shutdownOrder = `# Written by lustre-agent.
[Unit]
After=network.target network-online.target ` + host.ShutdownUnit + `
Before=kubepods.slice kubelet.service containerd.service crio.service lustre-agent.service

[Mount]
LazyUnmount=yes
TimeoutSec=20
`

func dropInPath(path string) string {
	return "/run/systemd/system/" + unit.UnitNamePathEscape(path) + ".mount.d/50-lustre-agent.conf"
}

// orderShutdown must run before the mount: systemd reads drop-ins when it first sees it.
// It is best effort, since some hosts have no systemd and some close its directories to pods.
func orderShutdown(path string) {
	file := dropInPath(path)
	if err := os.Mkdir(filepath.Dir(file), 0o755); err == nil || errors.Is(err, os.ErrExist) {
		_ = os.WriteFile(file, []byte(shutdownOrder), 0o644)
	}
}

func forgetShutdownOrder(path string) {
	_ = os.Remove(dropInPath(path))
	_ = os.Remove(filepath.Dir(dropInPath(path)))
}
