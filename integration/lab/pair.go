package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

// PairFileSystem is the name of the file system that a [Pair] serves.
const PairFileSystem = "hafs"

// MGS is the name of a [Pair]'s management target. The others are named as Lustre names them: MDT0000, OST0000.
const MGS = "MGS"

// ErrNoZFS means that LUSTRE_DIST cannot make a [Pair].
var ErrNoZFS = errors.New("no version in LUSTRE_DIST has a server on ZFS (osd_zfs)")

// PairOptions describe a [Pair]. The zero value is a good one.
type PairOptions struct {
	// OSTs is from 3, the default, to 10.
	OSTs int
	// SecondNetwork also puts the servers on the lab's network 1, as LNet's tcp1.
	SecondNetwork bool
}

// Pair is two servers that share their disks, so that either can serve any target. Targets are on ZFS: they outlive
// their server, and enforce project quotas. Both servers have Lustre's tools, and any UID may use the file system.
//
// At first A has MDT0000 and the OSTs with an even index. B has the MGS, MDT0001 and the other OSTs.
//
// Nothing fences the disks, so change a server's power and its targets only through the Pair, one call at a time.
type Pair struct {
	PairOptions
	A, B *Guest

	mu      sync.Mutex
	serving map[string]*Guest // by target; nil for one that is not mounted
	silent  map[*Guest]bool   // the servers that are off, or have not started LNet yet
}

// BootPair boots the guests "a" and "b" as hosts 5 and 6, and returns once files can be made on every target.
// A lab can have one pair.
func (l *Lab) BootPair(ctx context.Context, options PairOptions) (*Pair, error) {
	options.OSTs = cmp.Or(options.OSTs, 3)
	if options.OSTs < 3 || options.OSTs > 10 {
		return nil, fmt.Errorf("a pair with %d OSTs: want 3 to 10", options.OSTs)
	}
	tree, err := FindZFS()
	if err != nil {
		return nil, err
	}
	p := &Pair{PairOptions: options, serving: map[string]*Guest{}, silent: map[*Guest]bool{}}
	disks, err := l.makeSharedDisks(p.Targets())
	if err != nil {
		return nil, err
	}
	var group errgroup.Group
	group.Go(func() (err error) {
		p.A, err = l.Boot(ctx, p.guestOptions("a", 5, tree, disks))
		return err
	})
	group.Go(func() (err error) {
		p.B, err = l.Boot(ctx, p.guestOptions("b", 6, tree, disks))
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if err := p.onBoth(func(server *Guest) error { return p.setUp(ctx, server) }); err != nil {
		return nil, err
	}
	return p, p.startFileSystem(ctx)
}

func (p *Pair) guestOptions(name string, host int, tree LustreTree, disks []string) GuestOptions {
	nics := []NIC{{Addr: Address(0, host)}}
	if p.SecondNetwork {
		nics = append(nics, NIC{Network: 1, Addr: Address(1, host)})
	}
	return GuestOptions{Name: name, Lustre: tree.Version, MemoryMiB: 3072, NICs: nics, SharedDisks: disks}
}

func (p *Pair) onBoth(work func(server *Guest) error) error {
	var group errgroup.Group
	group.Go(func() error { return work(p.A) })
	group.Go(func() error { return work(p.B) })
	return group.Wait()
}

// Targets lists the MGS, the MDTs and the OSTs, in that order.
func (p *Pair) Targets() []string {
	targets := []string{MGS, "MDT0000", "MDT0001"}
	for index := range p.OSTs {
		targets = append(targets, fmt.Sprintf("OST%04x", index))
	}
	return targets
}

// Primary is the server that has a target at first.
func (p *Pair) Primary(target string) *Guest {
	if slices.Index(p.Targets(), target)%2 == 1 {
		return p.A
	}
	return p.B
}

// ServerOf is the server that has a target now, or nil.
func (p *Pair) ServerOf(target string) *Guest {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.serving[target]
}

// TargetsOn lists the targets that a server has now. For nil it lists those that are not mounted.
func (p *Pair) TargetsOn(server *Guest) []string {
	return slices.DeleteFunc(p.Targets(), func(target string) bool { return p.ServerOf(target) != server })
}

func (p *Pair) record(target string, server *Guest) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.serving[target] = server
}

// Answers reports whether a server is on, and has started LNet.
func (p *Pair) Answers(server *Guest) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.silent[server]
}

func (p *Pair) recordSilence(server *Guest, silent bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.silent[server] = silent
}

// NID is an address of the lab on LNet, where network 0 is tcp and network 1 is tcp1.
func NID(addr netip.Addr) string {
	network := addr.As4()[2]
	if network == 0 {
		return addr.String() + "@tcp"
	}
	return fmt.Sprintf("%s@tcp%d", addr, network)
}

// Source is what a client on network 0 mounts.
func (p *Pair) Source() string { return p.SourceOn(0) }

// SourceOn is what a client on one of the servers' networks mounts. The MGS's primary comes first.
func (p *Pair) SourceOn(network int) string {
	return NID(p.B.NICs[network].Addr) + ":" + NID(p.A.NICs[network].Addr) + ":/" + PairFileSystem
}

// PowerOff pulls a server's plug. Its targets stay down until they are moved or taken over.
func (p *Pair) PowerOff(server *Guest) {
	server.PowerOff()
	p.recordSilence(server, true)
	for _, target := range p.TargetsOn(server) {
		p.record(target, nil)
	}
}

// PowerOn boots a server and starts its LNet. It comes back with no targets.
func (p *Pair) PowerOn(ctx context.Context, server *Guest) error {
	if err := server.PowerOn(ctx); err != nil {
		return err
	}
	// The MGS would go on for minutes asking the server for the locks that it had, and any unmount would wait for that.
	mgs := p.ServerOf(MGS)
	if mgs != nil {
		if _, err := mgs.Run(ctx, "lctl set_param mgs.MGS.evict_client=nid:"+NID(server.Addr())); err != nil {
			return err
		}
	}
	defer p.recordSilence(server, false)
	return p.loadModules(ctx, server)
}

// Unmount stops targets cleanly, and leaves their servers running. It passes over those that are not mounted.
func (p *Pair) Unmount(ctx context.Context, targets ...string) error {
	for _, target := range targets {
		if !slices.Contains(p.Targets(), target) {
			return fmt.Errorf("no target %q; the pair has %s", target, strings.Join(p.Targets(), " "))
		}
		server := p.ServerOf(target)
		if server == nil {
			continue
		}
		if _, err := server.Run(ctx, fmt.Sprintf("umount /srv/%[1]s; zpool export %[1]s", target)); err != nil {
			return err
		}
		p.record(target, nil)
	}
	return nil
}

// Move mounts targets on a server, after unmounting those that its partner has. It does not wait for their recovery.
func (p *Pair) Move(ctx context.Context, to *Guest, targets ...string) error {
	targets = slices.DeleteFunc(slices.Clone(targets), func(target string) bool { return p.ServerOf(target) == to })
	if err := p.Unmount(ctx, targets...); err != nil {
		return err
	}
	for _, target := range targets {
		if _, err := to.Run(ctx, "zpool import -f -N -o cachefile=none -d "+p.partition(target)+" "+target); err != nil {
			return err
		}
		if err := p.mount(ctx, to, target); err != nil {
			return err
		}
	}
	return nil
}

// TakeOver mounts on a server every target that is not mounted.
func (p *Pair) TakeOver(ctx context.Context, server *Guest) error {
	return p.Move(ctx, server, p.TargetsOn(nil)...)
}

// FailBack moves every target to its primary. Both servers must be on.
func (p *Pair) FailBack(ctx context.Context) error {
	if err := p.Move(ctx, p.B, p.primaryTargets(p.B)...); err != nil {
		return err
	}
	return p.Move(ctx, p.A, p.primaryTargets(p.A)...)
}

func (p *Pair) primaryTargets(server *Guest) []string {
	return slices.DeleteFunc(p.Targets(), func(target string) bool { return p.Primary(target) != server })
}

// Dataset is a target's name for the zfs command.
func (p *Pair) Dataset(target string) string { return target + "/target" }

// AwaitRecovery returns once no mounted target is waiting for its clients, or replaying their requests.
func (p *Pair) AwaitRecovery(ctx context.Context) error {
	return p.onBoth(func(server *Guest) error {
		if !server.Running() {
			return nil
		}
		_, err := server.Run(ctx, "while lctl get_param -n '*.*.recovery_status' | grep -qE 'status: (RECOVERING|WAITING)'; do sleep 1; done")
		return err
	})
}
