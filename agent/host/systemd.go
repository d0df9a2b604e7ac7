package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

// moveToScope moves a process into a transient systemd scope of its own.
func (v View) moveToScope(ctx context.Context, pid int) error {
	conn, err := v.systemd(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	const stopTimeoutMicroseconds = uint64(2e6)
	_, err = conn.StartTransientUnitContext(ctx, fmt.Sprintf("lustre-agent-child-%d.scope", pid), "fail", []systemd.Property{
		systemd.PropDescription("A process that may outlive lustre-agent"),
		systemd.PropPids(uint32(pid)),
		// A scope fails if its process ends before it has been moved, and systemd would otherwise keep it.
		{Name: "CollectMode", Value: dbus.MakeVariant("inactive-or-failed")},
		{Name: "TimeoutStopUSec", Value: dbus.MakeVariant(stopTimeoutMicroseconds)},
	}, nil)
	// An earlier try may have worked after its deadline.
	return ignoreBusError(err, "org.freedesktop.systemd1.UnitExists")
}

// ShutdownUnit stops after the mounts have had their turn, and before the network goes.
const ShutdownUnit = "lustre-agent-shutdown.service"

// abortStuckWrites lets a shutdown end. Pages that a dead server never takes would hold it up for ever, past every timeout.
// With live servers the sync returns and nothing is cut. It runs on the host after the agent's pod has gone, hence the shell.
const abortStuckWrites = `[ "$(systemctl is-system-running)" = stopping ] || exit 0
sync &
for second in $(seq 30); do sleep 1; kill -0 $! 2>/dev/null || exit 0; done
for switch in /sys/fs/lustre/osc/*/active /sys/fs/lustre/mdc/*/active; do echo 0 >"$switch"; done
exit 0`

// BoundShutdown starts the transient unit that keeps a dead server from holding up a reboot, or stops it.
func (v View) BoundShutdown(ctx context.Context, on bool) error {
	conn, err := v.systemd(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if !on {
		_, err = conn.StopUnitContext(ctx, ShutdownUnit, "replace", nil)
		return ignoreBusError(err, "org.freedesktop.systemd1.NoSuchUnit")
	}
	type command struct {
		Path          string
		Args          []string
		IgnoreFailure bool
	}
	const stopTimeoutMicroseconds = uint64(90e6)
	_, err = conn.StartTransientUnitContext(ctx, ShutdownUnit, "fail", []systemd.Property{
		systemd.PropDescription("Give up on dead Lustre servers at shutdown"),
		systemd.PropType("oneshot"),
		systemd.PropRemainAfterExit(true),
		systemd.PropAfter("network.target", "network-online.target"),
		systemd.PropBefore("remote-fs-pre.target", "shutdown.target"),
		systemd.PropConflicts("shutdown.target"),
		{Name: "DefaultDependencies", Value: dbus.MakeVariant(false)},
		{Name: "IgnoreOnIsolate", Value: dbus.MakeVariant(true)},
		{Name: "TimeoutStopUSec", Value: dbus.MakeVariant(stopTimeoutMicroseconds)},
		{Name: "ExecStop", Value: dbus.MakeVariant([]command{{"/bin/sh", []string{"/bin/sh", "-c", abortStuckWrites}, true}})},
	}, nil)
	return ignoreBusError(err, "org.freedesktop.systemd1.UnitExists")
}

func ignoreBusError(err error, name string) error {
	if busErr, ok := errors.AsType[dbus.Error](err); ok && busErr.Name == name {
		return nil
	}
	return err
}

// systemd connects to its private socket, which needs no message bus.
func (v View) systemd(ctx context.Context) (*systemd.Conn, error) {
	conn, err := systemd.NewConnection(func() (*dbus.Conn, error) {
		bus, err := dbus.Dial("unix:path="+v.Root+"/run/systemd/private", dbus.WithContext(ctx))
		if err != nil {
			return nil, err
		}
		if err := bus.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(os.Getuid()))}); err != nil {
			_ = bus.Close()
			return nil, err
		}
		return bus, nil
	})
	if err != nil {
		return nil, fmt.Errorf("reach systemd: %w", err)
	}
	return conn, nil
}
