package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
)

// GuestOptions describe a guest. The zero value is a good one.
type GuestOptions struct {
	// Name is the host name; by default guest1, guest2 and so on.
	Name string
	// Profile makes it like a platform's node; by default it is plain Debian.
	Profile Profile
	// Kernel is a release of Debian's cloud kernel; by default [DefaultKernel].
	Kernel string
	// KernelImage, if set, is a file to boot in place of that release's own vmlinuz.
	KernelImage string
	// CommandLine is added to the kernel's.
	CommandLine string
	// Tracing gives the guest tracefs, which slows its boot.
	Tracing bool
	// MemoryMiB is 1024 by default. The host spends only what the guest touches.
	MemoryMiB int
	// CPUs is 1 by default, which emulates fastest.
	CPUs int
	// NICs become eth0, eth1 and so on; by default there is one, on network 0. The default route is on the first.
	NICs []NIC
	// Modules are directories of the host whose content is merged into /lib/modules/RELEASE, and indexed by depmod.
	Modules []string
	// Lustre is a version in LUSTRE_DIST, or its start, such as "2.15". The guest has its modules, unloaded, and none of its tools.
	Lustre string
	// SharedDisks are raw images on the host that other guests may have too. They become /dev/vdc, /dev/vdd and so on.
	SharedDisks []string
}

// Guest is a virtual machine. Commands may run in it concurrently; changes of its power or NICs may not.
type Guest struct {
	// GuestOptions, with the defaults filled in. A change takes effect at the next [Guest.PowerOn] or [Guest.Reboot].
	GuestOptions

	lab     *Lab
	dir     string
	machine atomic.Pointer[machine]
}

// Boot makes a guest and returns when it runs commands.
func (l *Lab) Boot(ctx context.Context, options GuestOptions) (*Guest, error) {
	if err := options.Profile.check(); err != nil {
		return nil, err
	}
	g := &Guest{GuestOptions: options, lab: l}
	g.MemoryMiB = cmp.Or(g.MemoryMiB, 1024)
	g.CPUs = cmp.Or(g.CPUs, 1)
	if g.NICs = slices.Clone(g.NICs); len(g.NICs) == 0 {
		g.NICs = []NIC{{}}
	}
	if g.Kernel == "" {
		var err error
		if g.Kernel, err = DefaultKernel(); err != nil {
			return nil, err
		}
	}
	l.mu.Lock()
	g.Name = cmp.Or(g.Name, fmt.Sprint("guest", len(l.guests)+1))
	g.dir = filepath.Join(l.dir, "guest-"+g.Name)
	err := os.Mkdir(g.dir, 0o755)
	if err == nil {
		l.guests = append(l.guests, g)
	}
	l.mu.Unlock()
	if err != nil {
		return nil, fmt.Errorf("guest %s: the name is taken: %w", g.Name, err)
	}
	return g, g.PowerOn(ctx)
}

// Addr is the address of the guest's first NIC.
func (g *Guest) Addr() netip.Addr { return g.NICs[0].Addr }

// Console returns all that the guest has written to its serial console, such as a kernel panic.
func (g *Guest) Console() string {
	text, _ := os.ReadFile(filepath.Join(g.dir, "console")) // absent until QEMU has started
	return string(text)
}

// PowerOn boots a guest that is off. Its disks are as it left them.
func (g *Guest) PowerOn(ctx context.Context) error {
	if g.Running() {
		return fmt.Errorf("%s is already on", g.Name)
	}
	m, err := g.startMachine()
	if err != nil {
		return fmt.Errorf("boot %s: %w", g.Name, err)
	}
	g.machine.Store(m)
	select {
	case <-m.channel.ready:
		return nil
	case <-m.exited:
		err = errors.New("QEMU exited")
	case <-ctx.Done():
		err = ctx.Err()
		g.PowerOff()
	}
	return fmt.Errorf("boot %s: %w; its console ends:\n%s", g.Name, err, lastLines(g.Console(), 30))
}

// Running says whether the guest is on.
func (g *Guest) Running() bool {
	m := g.machine.Load()
	if m == nil {
		return false
	}
	select {
	case <-m.exited:
		return false
	default:
		return true
	}
}

// PowerOff pulls the plug: what the guest has not synced is lost.
func (g *Guest) PowerOff() {
	if m := g.machine.Load(); m != nil {
		_ = m.qemu.Kill() // fails only if it has exited
		<-m.exited
	}
}

// Shutdown has systemd reboot the guest, and returns once the kernel has gone down. The guest then stays off.
func (g *Guest) Shutdown(ctx context.Context) error {
	if _, err := g.Run(ctx, "systemctl reboot"); err != nil && !errors.Is(err, ErrGuestOff) {
		if exit, ok := errors.AsType[*ExitError](err); !ok || exit.ExitCode != -1 { // -1: the shutdown killed it
			return err
		}
	}
	select {
	case <-g.machine.Load().exited:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("shut %s down: %w; its console ends:\n%s", g.Name, ctx.Err(), lastLines(g.Console(), 30))
	}
}

// Reboot is [Guest.Shutdown], then [Guest.PowerOn].
func (g *Guest) Reboot(ctx context.Context) error {
	if err := g.Shutdown(ctx); err != nil {
		return err
	}
	return g.PowerOn(ctx)
}
