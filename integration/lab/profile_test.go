//go:build kernel

package lab

import "testing"

func TestProfiles(t *testing.T) {
	// may prints yes or no, for whether a command succeeds.
	const may = `may() { if "$@" >/dev/null 2>&1; then echo yes; else echo no; fi; }; `
	const (
		container    = "runcon system_u:system_r:container_t:s0:c1,c2 "
		hasType      = "may sh -c 'printf system_u:object_r:container_file_t:s0 >/sys/fs/selinux/context'"
		enforcing    = "cat /sys/fs/selinux/enforce"
		rootWritable = "may touch /usr/file"
	)
	type check struct{ what, script, want string }
	for profile, checks := range map[Profile][]check{
		AmazonLinux: {
			{"is permissive", enforcing, "0"},
			{"has the container type", hasType, "yes"},
			{"shows seclabel", "may grep ' / .*seclabel' /proc/mounts", "yes"},
			{"has a writable root", rootWritable, "yes"},
		},
		NoContainerType: {
			{"lacks the container type", hasType, "no"},
		},
		RHCOS: {
			{"is enforcing", enforcing, "1"},
			{"keeps a container from the host's files", "may " + container + "cat /etc/passwd", "no"},
			{"has a read-only root", rootWritable, "no"},
			{"has /mnt in /var", "mkdir /mnt/dir; realpath /mnt/dir", "/var/mnt/dir"},
			{"has the overlay's address first", "ip -4 -o addr show scope global | cut -d' ' -f2 | xargs", OverlayLink + " " + OverlayBridge},
			{"reaches the lab through the bridge", "may busybox ping -c1 -W60 " + HostAddr(0).String(), "yes"},
			{"lets a privileged container use systemd", "may runcon -t spc_t systemd-run true", "yes"},
			{"lets it load the host's modules", "may runcon -t spc_t modprobe veth", "yes"},
			{"but no file of another type", "cp $(modinfo -n tun) /var/tun.ko; may runcon -t spc_t insmod /var/tun.ko; may insmod /var/tun.ko", "no\nyes"},
		},
		Bottlerocket: {
			{"is enforcing", enforcing, "1"},
			{"is locked down", "cat /sys/kernel/security/lockdown", "none [integrity] confidentiality"},
			{"loads its own modules", "may runcon -t control_t modprobe veth", "yes"},
			{"but no others", "head -c -1 $(modinfo -n tun) >/var/tun.ko; insmod /var/tun.ko 2>&1 | grep -o 'not permitted'", "not permitted"},
			{"closes systemd to a privileged container", "may runcon -t control_t systemd-run true; may systemd-run true", "no\nyes"},
			{"has a read-only root", rootWritable, "no"},
		},
	} {
		t.Run(string(profile), func(t *testing.T) {
			t.Parallel()
			g := New(t).Guest(t, GuestOptions{Profile: profile})
			for _, c := range append(checks, check{"boots cleanly", "systemctl is-system-running --wait", "running"}) {
				if got := g.Sh(t, may+c.script); got != c.want {
					t.Errorf("%s: %s printed %q; want %q", c.what, c.script, got, c.want)
				}
			}
		})
	}
}
