package host

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

// Watcher is told of changes on the host. Its functions must not block.
type Watcher struct {
	Mounts func()
	// Links is called for a change of a link, an address or a route.
	Links func()
	// ServerSetting is called for each setting that a Lustre server pushes with "set_param -P".
	ServerSetting func(name, value string)
}

// Watch starts to report changes, until ctx ends. No change after its return is missed.
func (v View) Watch(ctx context.Context, w Watcher) error {
	table, tableErr := unix.Open(v.MountTable, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	links, linksErr := subscribe(unix.NETLINK_ROUTE, unix.RTMGRP_LINK|unix.RTMGRP_IPV4_IFADDR|unix.RTMGRP_IPV4_ROUTE)
	uevents, ueventsErr := subscribe(unix.NETLINK_KOBJECT_UEVENT, 1)
	stop, stopErr := unix.Eventfd(0, unix.EFD_CLOEXEC)
	closeAll := func() {
		for _, fd := range []int{table, links, uevents, stop} {
			_ = unix.Close(fd)
		}
	}
	if err := errors.Join(tableErr, linksErr, ueventsErr, stopErr); err != nil {
		closeAll()
		return fmt.Errorf("watch the host: %w", err)
	}
	context.AfterFunc(ctx, func() { _, _ = unix.Write(stop, []byte{1, 0, 0, 0, 0, 0, 0, 0}) })
	go func() {
		defer closeAll()
		fds := []unix.PollFd{
			{Fd: int32(stop), Events: unix.POLLIN}, {Fd: int32(table), Events: unix.POLLPRI},
			{Fd: int32(links), Events: unix.POLLIN}, {Fd: int32(uevents), Events: unix.POLLIN},
		}
		buffer := make([]byte, 8192)
		for fds[0].Revents == 0 {
			if _, err := unix.Poll(fds, -1); err != nil {
				continue
			}
			if fds[1].Revents != 0 {
				w.Mounts()
			}
			if fds[2].Revents != 0 {
				drain(links, buffer, func([]byte) {})
				w.Links()
			}
			drain(uevents, buffer, func(event []byte) {
				if name, value, ok := parseServerSetting(string(event)); ok {
					w.ServerSetting(name, value)
				}
			})
		}
	}()
	return nil
}

func subscribe(protocol int, groups uint32) (int, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, protocol)
	if err != nil {
		return -1, err
	}
	// A mount of a large file system sends thousands of uevents at once.
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 4<<20)
	return fd, unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: groups})
}

// drain hands over each waiting message that came from the kernel.
func drain(fd int, buffer []byte, handle func([]byte)) {
	for {
		n, from, err := unix.Recvfrom(fd, buffer, 0)
		if err != nil {
			return
		}
		if sender, ok := from.(*unix.SockaddrNetlink); ok && sender.Pid == 0 {
			handle(buffer[:n])
		}
	}
}

func parseServerSetting(event string) (name, value string, ok bool) {
	fields := map[string]string{}
	for field := range strings.SplitSeq(event, "\x00") {
		key, value, _ := strings.Cut(field, "=")
		fields[key] = value
	}
	name = fields["PARAM"]
	return name, fields["SETTING"], fields["SUBSYSTEM"] == "lustre" && fields["ACTION"] == "change" && name != ""
}
