package lnet

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/lustre-agent/lustre-agent/agent/nid"
)

// device is an open /dev/lnet. It pins its module, so it is closed after each call.
type device int

func withDevice(use func(device) error) error { return withDeviceUnder("/", use) }

func withDeviceUnder(root string, use func(device) error) error {
	fd, err := unix.Open(filepath.Join(root, "dev/lnet"), unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open /dev/lnet: %w", err)
	}
	defer func() { _ = unix.Close(fd) }()
	return use(device(fd))
}

func (d device) ioctl(request uintptr, buffer []byte) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(d), request, uintptr(unsafe.Pointer(&buffer[0]))); errno != 0 {
		return errno
	}
	return nil
}

// layout finds this kernel's layout by asking, since vendors backport changes to it. LNet must be started.
func (d device) layout() (niLayout, error) {
	for length := minGetLength; length <= maxGetLength; length += 4 {
		layout := layoutFor(length)
		if err := d.ioctl(requestGetNI, layout.getBuffer(0)); !errors.Is(err, unix.EINVAL) {
			return layout, err
		}
	}
	return niLayout{}, errors.New("this LNet lists its interfaces in a layout that the agent does not know")
}

func (d device) read() (State, error) {
	layout, err := d.layout()
	if errors.Is(err, unix.ENETDOWN) {
		return State{}, nil
	} else if err != nil {
		return State{}, err
	}
	state := State{Started: true}
	for index := 0; ; index++ {
		buffer := layout.getBuffer(index)
		if err := d.ioctl(requestGetNI, buffer); errors.Is(err, unix.ENOENT) {
			break
		} else if err != nil {
			return state, fmt.Errorf("list LNet's interfaces: %w", err)
		}
		// An IPv6 interface comes back with nothing filled in.
		if ni := layout.parse(buffer); ni.NID.Net != (nid.Net{}) && ni.NID.Net.Type != nid.Loopback {
			ni.GivenUp = d.gaveUp(ni.NID)
			state.Interfaces = append(state.Interfaces, ni)
		}
	}
	for index := uint32(0); ; index++ {
		buffer := newBuffer(routeSize, versionConfig)
		order.PutUint32(buffer[12:], index)
		if err := d.ioctl(requestGetRoute, buffer); errors.Is(err, unix.ENOENT) {
			break
		} else if err != nil {
			return state, fmt.Errorf("list LNet's routes: %w", err)
		}
		state.Routes = append(state.Routes, parseRoute(buffer))
	}
	rules, err := d.rules()
	state.HasRules = err == nil
	state.Prioritized = slices.DeleteFunc(rules, func(net nid.Net) bool { return net == nid.Net{} })
	// The counters only feed metrics, so a kernel that withholds them is no failure.
	if buffer := newBuffer(128, versionConfig); d.ioctl(requestGetStats, buffer) == nil {
		state.Traffic = parseTraffic(buffer)
	}
	return state, nil
}

func (d device) configure(fromParameters bool) error {
	const loopbackOnly = 1
	if fromParameters {
		return d.ioctl(requestConfigure, dataBuffer(0))
	}
	return d.ioctl(requestConfigure, dataBuffer(loopbackOnly))
}

func (d device) unconfigure() error {
	// EBUSY says that ptlrpc keeps LNet running. Our own hold is given up all the same.
	if err := d.ioctl(requestUnconfigure, dataBuffer(0)); !errors.Is(err, unix.EBUSY) {
		return err
	}
	return nil
}

func (d device) addInterface(ni NewInterface) error {
	layout, err := d.layout()
	if err != nil {
		return err
	}
	return ignore(d.ioctl(requestAddNI, layout.addBuffer(ni)), unix.EEXIST)
}

func (d device) deleteInterface(id nid.NID) error {
	layout, err := d.layout()
	if err != nil {
		return err
	}
	wire, err := id.Wire()
	if err != nil {
		return err
	}
	return ignore(d.ioctl(requestDeleteNI, layout.deleteBuffer(wire)), unix.ENOENT)
}

func (d device) changeRoute(request uintptr, route Route) error {
	buffer, err := routeBuffer(route)
	if err != nil {
		return err
	}
	return d.ioctl(request, buffer)
}

// idSize is that of struct lnet_process_id, which begins with a NID.
const idSize = 16

// ping has the kernel write the server's addresses to ids, as many as fit.
func (d device) ping(server nid.NID, timeout time.Duration, ids []byte) error {
	wire, err := server.Wire()
	if err != nil {
		return err
	}
	const legacyRoom = 20
	var pinner runtime.Pinner
	pinner.Pin(&ids[0])
	defer pinner.Unpin()
	address := uint64(uintptr(unsafe.Pointer(&ids[0])))

	// struct lnet_ioctl_ping_data
	buffer := newBuffer(48, versionConfig)
	order.PutUint32(buffer[8:], uint32(timeout.Milliseconds()))
	order.PutUint32(buffer[12:], uint32(len(ids)/idSize))
	order.PutUint64(buffer[24:], wire)
	order.PutUint32(buffer[32:], lustrePID)
	order.PutUint64(buffer[40:], address)
	if err = d.ioctl(requestPing, buffer); !errors.Is(err, unix.EINVAL) {
		return err
	}
	// Lustre 2.10 has only the older request.
	buffer = dataBuffer(0)
	order.PutUint64(buffer[8:], wire)
	order.PutUint32(buffer[36:], lustrePID)
	order.PutUint32(buffer[40:], uint32(timeout.Milliseconds()))
	order.PutUint32(buffer[96:], idSize*legacyRoom)
	order.PutUint64(buffer[104:], address)
	return d.ioctl(requestLegacyPing, buffer)
}

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
