package lab

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	sectorBytes     = 512
	targetDiskBytes = 1 << 30
)

// makeSharedDisks makes a sparse disk for each name. Each has one partition, since ZFS would wait for udev
// if it had to make that itself.
func (l *Lab) makeSharedDisks(names []string) ([]string, error) {
	const firstSector = 2048
	table := make([]byte, sectorBytes)
	entry := table[446:]
	entry[4] = 0x83 // the type: Linux
	binary.LittleEndian.PutUint32(entry[8:], firstSector)
	binary.LittleEndian.PutUint32(entry[12:], targetDiskBytes/sectorBytes-firstSector)
	copy(table[510:], "\x55\xaa")

	dir := filepath.Join(l.dir, "pair")
	if err := os.Mkdir(dir, 0o755); err != nil {
		return nil, fmt.Errorf("a lab can have one pair: %w", err)
	}
	var disks []string
	for _, name := range names {
		disk := filepath.Join(dir, name)
		if err := errors.Join(os.WriteFile(disk, table, 0o644), os.Truncate(disk, targetDiskBytes)); err != nil {
			return nil, err
		}
		disks = append(disks, disk)
	}
	return disks, nil
}

// partition is a target's device in both servers.
func (p *Pair) partition(target string) string {
	return fmt.Sprintf("/dev/vd%c1", 'c'+slices.Index(p.Targets(), target))
}

// setUp takes a new server as far as formatted targets.
func (p *Pair) setUp(ctx context.Context, server *Guest) error {
	if err := server.InstallLustreTools(ctx); err != nil {
		return err
	}
	// Without the sync, a power cut could lose the tools.
	if _, err := server.Run(ctx, fmt.Sprintf("zgenhostid -f %x; sync", server.Addr().As4())); err != nil {
		return err
	}
	if err := p.loadModules(ctx, server); err != nil {
		return err
	}
	for _, target := range p.primaryTargets(server) {
		if err := p.format(ctx, server, target); err != nil {
			return err
		}
	}
	return nil
}

func (p *Pair) loadModules(ctx context.Context, server *Guest) error {
	networks := "tcp(eth0)"
	if p.SecondNetwork {
		networks += ",tcp1(eth1)"
	}
	// The debug log and the default number of threads cost an emulated CPU dearly.
	_, err := server.Run(ctx, `modprobe zfs zfs_arc_max=268435456
modprobe libcfs libcfs_debug=0x2060400
modprobe lnet 'networks=`+networks+`'
modprobe ksocklnd
modprobe mdt mds_num_threads=8
modprobe ofd oss_num_threads=8
modprobe -a osd_zfs mgs mdd lod osp`)
	return err
}

func nidsOf(server *Guest) string {
	var nids []string
	for _, nic := range server.NICs {
		nids = append(nids, NID(nic.Addr))
	}
	return strings.Join(nids, ",")
}

func (p *Pair) format(ctx context.Context, primary *Guest, target string) error {
	partner := p.A
	if primary == p.A {
		partner = p.B
	}
	flags := fmt.Sprintf("--backfstype=zfs --servicenode=%s --servicenode=%s", nidsOf(primary), nidsOf(partner))
	kind, index := target[:3], target[3:]
	flags += " --" + strings.ToLower(kind)
	if target != MGS {
		flags += fmt.Sprintf(" --fsname=%s --index=$((0x%s)) --mgsnode=%s --mgsnode=%s",
			PairFileSystem, index, nidsOf(p.B), nidsOf(p.A))
	}
	if kind == "MDT" {
		flags += " --param mdt.identity_upcall=NONE"
	}
	// With multihost on, each takeover would first watch the disk for signs of the dead server.
	_, err := primary.Run(ctx, fmt.Sprintf(`zpool create -f -O canmount=off -m none -o cachefile=none -o ashift=12 %[1]s %[2]s
mkfs.lustre %[3]s %[4]s
zpool set multihost=off %[1]s`, target, p.partition(target), flags, p.Dataset(target)))
	return err
}

// mount starts a target whose pool the server has imported.
func (p *Pair) mount(ctx context.Context, server *Guest, target string) error {
	script := fmt.Sprintf(`mkdir -p /srv/%[1]s
mount -t lustre -o recovery_time_soft=60,recovery_time_hard=120 %[2]s /srv/%[1]s || { dmesg | tail; false; }`,
		target, p.Dataset(target))
	if target == MGS {
		// For minutes after its start, the MGS would not count on imperative recovery.
		// Lustre 2.17 takes this value and yet reports a short write, so it is read back.
		script += "\nlctl set_param mgs.MGS.ir_timeout=1 || test $(lctl get_param -n mgs.MGS.ir_timeout) = 1"
	}
	if _, err := server.Run(ctx, script); err != nil {
		return err
	}
	p.record(target, server)
	return nil
}

// startFileSystem mounts the targets for the first time, which registers them with the MGS.
func (p *Pair) startFileSystem(ctx context.Context) error {
	if err := p.mount(ctx, p.B, MGS); err != nil {
		return err
	}
	if err := p.mount(ctx, p.A, "MDT0000"); err != nil {
		return err
	}
	_, err := p.B.Run(ctx, fmt.Sprintf("lctl conf_param %[1]s.quota.mdt=p; lctl conf_param %[1]s.quota.ost=p", PairFileSystem))
	if err != nil {
		return err
	}
	err = p.onBoth(func(server *Guest) error {
		for _, target := range p.primaryTargets(server)[1:] {
			if err := p.mount(ctx, server, target); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return p.onBoth(func(server *Guest) error {
		_, err := server.Run(ctx, fmt.Sprintf(`until [ "$(lctl get_param -n 'osp.*-OST*.prealloc_status' | grep -cx 0)" = %d ]; do sleep 1; done
while lctl get_param -n 'osd-zfs.%s-*.quota_slave.enabled' | grep -qvx p; do sleep 1; done`, p.OSTs, PairFileSystem))
		return err
	})
}
