// Package kmsg reads what the kernel logs during a call, which often says more than the call's errno.
package kmsg

import (
	"errors"
	"io"
	"strings"

	"golang.org/x/sys/unix"
)

// Log starts at the moment that it is opened. It is empty if the kernel's log is closed to us.
type Log struct{ fd int }

// Open never fails.
func Open() Log {
	fd, err := unix.Open("/dev/kmsg", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return Log{-1}
	}
	if _, err := unix.Seek(fd, 0, io.SeekEnd); err != nil {
		_ = unix.Close(fd)
		return Log{-1}
	}
	return Log{fd}
}

// Close releases the descriptor.
func (l Log) Close() { _ = unix.Close(l.fd) }

// Lines returns the first line of each record since the last call.
func (l Log) Lines() (lines []string) {
	const maxRecords = 10000
	record := make([]byte, 8192)
	for range maxRecords {
		n, err := unix.Read(l.fd, record)
		if errors.Is(err, unix.EPIPE) { // Records were overwritten. The next read gives the oldest one left.
			continue
		} else if err != nil {
			break
		}
		_, text, _ := strings.Cut(string(record[:n]), ";")
		text, _, _ = strings.Cut(text, "\n")
		lines = append(lines, text)
	}
	return lines
}
