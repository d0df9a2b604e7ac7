package mount

import (
	"io"
	"strings"

	"golang.org/x/sys/unix"
)

// kernelLog reads /dev/kmsg from the moment it was opened. If the log is closed to us it is just empty.
type kernelLog int

func openKernelLog() kernelLog {
	fd, err := unix.Open("/dev/kmsg", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1
	}
	_, _ = unix.Seek(fd, 0, io.SeekEnd)
	return kernelLog(fd)
}

func (l kernelLog) close() { _ = unix.Close(int(l)) }

func (l kernelLog) lustreLines() []string {
	const maxRecords, maxLines = 10000, 64
	var lines []string
	record := make([]byte, 8192)
	for range maxRecords {
		n, err := unix.Read(int(l), record)
		if err == unix.EPIPE { // records were overwritten; the next read gives the oldest one left
			continue
		} else if err != nil || len(lines) == maxLines {
			break
		}
		_, text, _ := strings.Cut(string(record[:n]), ";")
		text, _, _ = strings.Cut(text, "\n")
		if strings.HasPrefix(text, "Lustre") || strings.HasPrefix(text, "LNet") || strings.HasPrefix(text, "SELinux") {
			lines = append(lines, text)
		}
	}
	return lines
}
