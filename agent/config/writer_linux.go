package config

import (
	"io/fs"
	"os"
	"syscall"
)

// isOpenForWriting asks for a read lease, which the kernel refuses with EAGAIN while any process has the file open to write.
// Where leases are not allowed, it cannot tell and says no.
func isOpenForWriting(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	if !hasLocalLeases(file) {
		return false
	}
	_, _, errno := syscall.Syscall(syscall.SYS_FCNTL, file.Fd(), syscall.F_SETLEASE, syscall.F_RDLCK)
	if errno == 0 {
		// A child that is being forked shares the descriptor, so closing it may not end the lease at once.
		_, _, _ = syscall.Syscall(syscall.SYS_FCNTL, file.Fd(), syscall.F_SETLEASE, syscall.F_UNLCK)
	}
	return errno == syscall.EAGAIN
}

// hasLocalLeases is false on NFS and SMB, where EAGAIN also means that the server gave no delegation.
func hasLocalLeases(file *os.File) bool {
	const nfs, cifs, smb2 = 0x6969, 0xff534d42, 0xfe534d42
	var stat syscall.Statfs_t
	if syscall.Fstatfs(int(file.Fd()), &stat) != nil {
		return false
	}
	magic := int64(stat.Type) //nolint:unconvert // Its width depends on the architecture.
	return magic != nfs && magic != cifs && magic != smb2
}

// changeTime also moves when a file is replaced by one of the same size and modification time.
func changeTime(info fs.FileInfo) int64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Ctim.Nano()
	}
	return 0
}
