package lustre

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// IOC_OBD_STATFS and its arguments, from lustre_user.h and lustre_ioctl.h.
const (
	requestTargetStatfs = 0xC00866A4
	statfsMDT           = 1
	statfsOST           = 2
	statfsNoDelay       = 4
	statfsSize          = 144
	uuidSize            = 40
)

var order = binary.LittleEndian

func space(m Mount) (Space, error) {
	var stat unix.Statfs_t
	err := withRoot(m, unix.O_PATH, func(root int) error { return unix.Fstatfs(root, &stat) })
	block := uint64(stat.Bsize)
	return Space{Bytes: stat.Blocks * block, AvailableBytes: stat.Bavail * block, Inodes: stat.Files, FreeInodes: stat.Ffree}, err
}

func (t tree) targetSpace(m Mount, target Import) (Space, error) {
	if now, err := t.readImport(m, target); err != nil || now.State != Full {
		return Space{}, fmt.Errorf("%s is not connected", target.Target)
	}
	answer := make([]byte, statfsSize+uuidSize)
	var pinner runtime.Pinner
	pinner.Pin(&answer[0])
	defer pinner.Unpin()
	request := statfsRequest(target, uint64(uintptr(unsafe.Pointer(&answer[0]))))
	err := withRoot(m, unix.O_RDONLY, func(root int) error { return ioctl(root, requestTargetStatfs, request) })
	return parseTargetSpace(answer), err
}

// statfsRequest packs struct obd_ioctl_data, with the target's kind and index as its two inline buffers.
func statfsRequest(target Import, answer uint64) []byte {
	const headerSize, version = 576, 0x00010004
	kind := uint32(statfsOST)
	if target.Kind == snapshot.MDT {
		kind = statfsMDT
	}
	buffer := make([]byte, headerSize+16)
	order.PutUint32(buffer, uint32(len(buffer)))
	order.PutUint32(buffer[4:], version)
	order.PutUint32(buffer[480:], statfsSize)
	order.PutUint64(buffer[488:], answer)
	order.PutUint32(buffer[496:], uuidSize)
	order.PutUint64(buffer[504:], answer+statfsSize)
	order.PutUint32(buffer[512:], 4)
	order.PutUint32(buffer[528:], 4)
	order.PutUint32(buffer[headerSize:], kind|statfsNoDelay)
	order.PutUint32(buffer[headerSize+8:], target.Index)
	return buffer
}

// parseTargetSpace reads struct obd_statfs.
func parseTargetSpace(answer []byte) Space {
	const readOnly, noSpace, noInodes = 0x02, 0x20, 0x40
	block, state := uint64(order.Uint32(answer[88:])), order.Uint32(answer[104:])
	return Space{
		Bytes: order.Uint64(answer[8:]) * block, AvailableBytes: order.Uint64(answer[24:]) * block,
		Inodes: order.Uint64(answer[32:]), FreeInodes: order.Uint64(answer[40:]),
		ReadOnly: state&readOnly != 0, Full: state&(noSpace|noInodes) != 0,
	}
}
