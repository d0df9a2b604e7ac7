package host

import (
	"context"
	"fmt"
	"os"
	"strconv"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

// Detach moves a process into a transient systemd scope of its own.
// If the kernel then holds it for ever, the agent's pod or unit can still end.
func (v View) Detach(ctx context.Context, pid int) error {
	// systemd's private socket needs no message bus, which a small host may lack.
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
		return fmt.Errorf("reach systemd: %w", err)
	}
	defer conn.Close()
	const stopTimeoutMicroseconds = uint64(2e6)
	_, err = conn.StartTransientUnitContext(ctx, fmt.Sprintf("lustre-agent-child-%d.scope", pid), "fail", []systemd.Property{
		systemd.PropDescription("A slow call of lustre-agent"),
		systemd.PropPids(uint32(pid)),
		{Name: "TimeoutStopUSec", Value: dbus.MakeVariant(stopTimeoutMicroseconds)},
	}, nil)
	return err
}
