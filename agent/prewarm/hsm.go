package prewarm

import (
	"errors"
	"math"
	"structs"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From lustre_user.h, where numbers and layouts are the same from 2.10 to 2.17.
const (
	lustreMagic = 0x0BD00BD0

	ioctlPathToFID  = 0x800866AD // fills 16 bytes, though the number says 8
	ioctlHSMState   = 0x802066D3
	ioctlHSMAction  = 0x801866DC
	ioctlHSMRequest = 0x401866D9

	stateReleased = 0x04
	stateLost     = 0x40

	progressWaiting = 1
	progressRunning = 2
	actionRestore   = 11

	// The client refuses a longer request with E2BIG.
	batchSize = 52
)

// fid is struct lu_fid.
type fid struct {
	_        structs.HostLayout
	sequence uint64
	object   uint32
	version  uint32
}

// extent is struct hsm_extent.
type extent struct {
	_              structs.HostLayout
	offset, length uint64
}

// userState is struct hsm_user_state.
type userState struct {
	_     structs.HostLayout
	flags uint32
	_     [28]byte
}

// currentAction is struct hsm_current_action.
type currentAction struct {
	_        structs.HostLayout
	progress uint32
	action   uint32
	_        extent
}

// userItem is struct hsm_user_item.
type userItem struct {
	_      structs.HostLayout
	fid    fid
	extent extent
}

// userRequest is struct hsm_user_request, with room for the longest list.
type userRequest struct {
	_      structs.HostLayout
	action uint32
	_      uint32 // archive: each file's own
	_      uint64 // flags
	count  uint32
	_      uint32 // length of the copytool's data
	items  [batchSize]userItem
}

// kernel holds the two system calls that only Lustre answers.
type kernel struct {
	ioctl   func(fd int, request uintptr, argument unsafe.Pointer) error
	fstatfs func(fd int, result *unix.Statfs_t) error
}

var linux = kernel{
	fstatfs: unix.Fstatfs,
	ioctl: func(fd int, request uintptr, argument unsafe.Pointer) error {
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(argument)); errno != 0 {
			return errno
		}
		return nil
	},
}

// uninterrupted repeats a call that a signal cut short. Lustre's waits return
// EINTR despite SA_RESTART, and the Go runtime signals its own threads.
func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func (k kernel) query(fd int, request uintptr, result unsafe.Pointer) error {
	return uninterrupted(func() error { return k.ioctl(fd, request, result) })
}

func (k kernel) isLustre(fd int) (bool, error) {
	var fs unix.Statfs_t
	err := uninterrupted(func() error { return k.fstatfs(fd, &fs) })
	return fs.Type == lustreMagic, err
}

func (k kernel) state(fd int) (flags uint32, err error) {
	var state userState
	err = k.query(fd, ioctlHSMState, unsafe.Pointer(&state))
	return state.flags, err
}

func (k kernel) fid(fd int) (fid, error) {
	var id fid
	err := k.query(fd, ioctlPathToFID, unsafe.Pointer(&id))
	return id, err
}

// isRestoring makes the server read its whole queue, so it is the costly question.
func (k kernel) isRestoring(fd int) (bool, error) {
	var current currentAction
	err := k.query(fd, ioctlHSMAction, unsafe.Pointer(&current))
	return current.action == actionRestore && (current.progress == progressWaiting || current.progress == progressRunning), err
}

// restore queues up to batchSize files. The server stops at the first one that
// it refuses and keeps those before it, so a failed request is not safe to repeat.
func (k kernel) restore(directory int, files []releasedFile) error {
	request := userRequest{action: actionRestore}
	for _, file := range files {
		request.items[request.count] = userItem{fid: file.fid, extent: extent{length: math.MaxUint64}}
		request.count++
	}
	err := k.ioctl(directory, ioctlHSMRequest, unsafe.Pointer(&request))
	if errors.Is(err, unix.ENODATA) {
		return nil // how a server with the NonBlockingRestore policy says "queued"
	}
	return err
}

// openAt never waits for a FIFO's writer, and opening restores nothing.
func openAt(directory int, name string, flags int) (fd int, err error) {
	err = uninterrupted(func() error {
		fd, err = unix.Openat(directory, name, flags|unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
		return err
	})
	return fd, err
}

func fstat(fd int) (stat unix.Stat_t, err error) {
	err = uninterrupted(func() error { return unix.Fstat(fd, &stat) })
	return stat, err
}

// closeFD drops the error: nothing is ever written through these descriptors.
func closeFD(fd int) { _ = unix.Close(fd) }
