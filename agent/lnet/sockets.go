package lnet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// FSx drops connections from any other source port. LNet takes these from the top, so the agent takes them from the bottom.
const firstSourcePort, lastSourcePort = 1018, 1023

// Dial opens a TCP connection to a server's LNet port and closes it again.
func (Network) Dial(ctx context.Context, server netip.AddrPort) PortState {
	var err error
	for port := firstSourcePort; port <= lastSourcePort; port++ {
		if err = dialFrom(ctx, port, server); !sourcePortTaken(err) {
			break
		}
	}
	if sourcePortTaken(err) {
		err = dialFrom(ctx, 0, server)
	}
	switch {
	case err == nil:
		return PortOpen
	case errors.Is(err, unix.ECONNREFUSED), errors.Is(err, unix.ECONNRESET):
		return PortRefused
	case errors.Is(err, unix.ENETUNREACH):
		return PortNoRoute
	}
	return PortDropped
}

func sourcePortTaken(err error) bool {
	return errors.Is(err, unix.EADDRINUSE) || errors.Is(err, unix.EADDRNOTAVAIL) || errors.Is(err, unix.EACCES)
}

func dialFrom(ctx context.Context, port int, server netip.AddrPort) error {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{Port: port}, Control: func(_, _ string, conn syscall.RawConn) error {
		return conn.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
			// Closing with a reset leaves no TIME_WAIT on a port that LNet may need.
			_ = unix.SetsockoptLinger(int(fd), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
		})
	}}
	conn, err := dialer.DialContext(ctx, "tcp4", server.String())
	if err != nil {
		return err
	}
	return conn.Close()
}

func socketsOnPort(port uint16) ([]*netlink.InetDiagTCPInfoResp, error) {
	all, err := netlink.SocketDiagTCPInfo(unix.AF_INET)
	if err = ignore(err, netlink.ErrDumpInterrupted); err != nil {
		return nil, fmt.Errorf("list TCP sockets: %w", err)
	}
	var sockets []*netlink.InetDiagTCPInfoResp
	for _, socket := range all {
		if id := socket.InetDiagMsg.ID; socket.TCPInfo != nil && (id.DestinationPort == port || id.SourcePort == port) {
			sockets = append(sockets, socket)
		}
	}
	return sockets, nil
}

func peerOf(socket *netlink.InetDiagTCPInfoResp) netip.Addr {
	peer, _ := netip.AddrFromSlice(socket.InetDiagMsg.ID.Destination.To4())
	return peer
}

// stalled is out of reach of ordinary packet loss: the same segment went unanswered three times running.
// TCP's back-off is no sign, since it also grows while a live server that is too busy to read keeps its window shut.
func stalled(info *netlink.TCPInfo) bool {
	return (info.Retransmits >= 3 || info.Probes >= 3) && sinceAck(info) >= time.Second
}

func sinceAck(info *netlink.TCPInfo) time.Duration {
	return time.Duration(info.Last_ack_recv) * time.Millisecond
}

// unanswered adds up the timeouts that have run out. Each was half as long as the next.
func unanswered(info *netlink.TCPInfo) time.Duration {
	timeout := time.Duration(info.Rto) * time.Microsecond
	return min(timeout-timeout>>info.Retransmits, sinceAck(info))
}

// isDead reports whether ending a socket can cut nothing that works.
func isDead(info *netlink.TCPInfo) bool {
	const longSilence = 4 * time.Second
	if info.State == netlink.TCP_SYN_SENT {
		return info.Retransmits >= 2
	}
	return stalled(info) && sinceAck(info) >= longSilence
}

// Connections reads the state of LNet's TCP sockets, by server. It sends nothing.
func (Network) Connections(port uint16) (map[netip.Addr]Connection, error) {
	sockets, err := socketsOnPort(port)
	connections := map[netip.Addr]Connection{}
	for _, socket := range sockets {
		connection, known := connections[peerOf(socket)]
		if !known {
			connection.Quiet = -1
		}
		quiet := time.Duration(socket.TCPInfo.Last_data_recv) * time.Millisecond
		if socket.TCPInfo.Bytes_received > 1 && (connection.Quiet < 0 || quiet < connection.Quiet) {
			connection.Quiet = quiet
		}
		connection.Stalled = connection.Stalled || stalled(socket.TCPInfo)
		connection.Unanswered = max(connection.Unanswered, unanswered(socket.TCPInfo))
		connection.Bytes += socket.TCPInfo.Bytes_acked + socket.TCPInfo.Bytes_received
		connections[peerOf(socket)] = connection
	}
	return connections, err
}

// ResetStalled ends LNet's sockets to a server that are deep in TCP's back-off, so that LNet dials again now.
// To LNet that is an ordinary lost connection. A socket that has had an acknowledgement lately is left alone.
func (Network) ResetStalled(server netip.AddrPort) error {
	sockets, err := socketsOnPort(server.Port())
	errs := []error{err}
	for _, socket := range sockets {
		if peerOf(socket) != server.Addr() || !isDead(socket.TCPInfo) {
			continue
		}
		id := socket.InetDiagMsg.ID
		errs = append(errs, netlink.SocketDestroy(
			&net.TCPAddr{IP: id.Source, Port: int(id.SourcePort)}, &net.TCPAddr{IP: id.Destination, Port: int(id.DestinationPort)}))
	}
	return errors.Join(errs...)
}

// PortHolder names who listens on a TCP port, or returns "" if nobody does.
func (Network) PortHolder(port uint16) string {
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		sockets, _ := netlink.SocketDiagTCP(family)
		for _, socket := range sockets {
			if socket.State == netlink.TCP_LISTEN && socket.ID.SourcePort == port {
				return socketOwner(socket.INode)
			}
		}
	}
	return ""
}

func socketOwner(inode uint32) string {
	descriptors, _ := filepath.Glob("/proc/[0-9]*/fd/*")
	want := fmt.Sprintf("socket:[%d]", inode)
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); target == want {
			process := filepath.Dir(filepath.Dir(descriptor))
			command, _ := os.ReadFile(process + "/comm")
			return fmt.Sprintf("%s (pid %s)", strings.TrimSpace(string(command)), filepath.Base(process))
		}
	}
	return "a listener inside the kernel"
}
