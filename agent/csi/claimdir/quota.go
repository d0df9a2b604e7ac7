package claimdir

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"structs"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/lustre-agent/lustre-agent/agent/csi/beneath"
)

// From linux/fs.h and lustre_user.h.
const (
	ioctlGetAttributes = 0x801C581F
	ioctlSetAttributes = 0x401C5820
	ioctlQuota         = 0xC0B066A2

	inheritProject = 0x200
	getQuota       = 0x800007
	setQuota       = 0x800008
	projectQuota   = 2
	validBlocks    = 1
	validUsage     = 2
)

// attributes is struct fsxattr of linux/fs.h.
type attributes struct {
	_       structs.HostLayout
	flags   uint32
	_       [2]uint32
	project uint32
	_       [12]byte
}

// quota is struct if_quotactl of lustre_user.h.
type quota struct {
	_          structs.HostLayout
	command    uint32
	kind       uint32
	id         uint32
	_          [36]byte
	hardKiB    uint64
	softKiB    uint64
	usedBytes  uint64
	hardInodes uint64
	softInodes uint64
	usedInodes uint64
	_          [2]uint64
	valid      uint32
	_          [60]byte
}

// projects are the IDs that a directory may take, in order of preference. They follow from its name, so nodes and
// clusters need no shared counter, and lie in 2^30 to 2^31, far from the IDs that people choose.
func (d Directory) projects() []uint32 {
	var ids []uint32
	sum := sha256.Sum256([]byte(d.Name))
	for word := range slices.Chunk(sum[:], 4) {
		ids = append(ids, 1<<30|binary.BigEndian.Uint32(word)>>2)
	}
	return ids
}

// limit puts dir in a project of its own, and limits that to the directory's size.
func (d Directory) limit(dir beneath.Dir, owner Owner) error {
	file, current, err := openAttributes(dir, owner)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if !slices.Contains(d.projects(), current.project) {
		if current.project, err = d.freeProject(file); err != nil {
			return err
		}
		current.flags |= inheritProject
		if err := ioctl(file, ioctlSetAttributes, &current); err != nil {
			return fmt.Errorf("set the project ID: %w", err)
		}
	}
	kiB := (uint64(d.Bytes) + 1023) / 1024
	if err := setLimit(file, current.project, kiB); err != nil {
		return err
	}
	// The quota master takes a limit even if the targets cannot count toward it.
	q := quota{command: getQuota, kind: projectQuota, id: current.project}
	switch err := ioctl(file, ioctlQuota, &q); {
	case err != nil:
		return fmt.Errorf("read the quota of project %d: %w", current.project, err)
	case q.hardKiB != kiB:
		return fmt.Errorf("project %d has a limit of %d KiB, not %d: %w", current.project, q.hardKiB, kiB, unix.EOPNOTSUPP)
	case q.valid&validUsage == 0:
		return fmt.Errorf("project %d has its limit, but the targets do not count its usage: %w", current.project, unix.EOPNOTSUPP)
	}
	return nil
}

// unlimit frees the project, unless somebody has put the directory in one of their own.
func (d Directory) unlimit(dir beneath.Dir, owner Owner) error {
	file, current, err := openAttributes(dir, owner)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if !slices.Contains(d.projects(), current.project) {
		return nil
	}
	return setLimit(file, current.project, 0)
}

func openAttributes(dir beneath.Dir, owner Owner) (*os.File, attributes, error) {
	var current attributes
	file, err := openForReading(dir, owner)
	if err != nil {
		return nil, current, err
	}
	if err := ioctl(file, ioctlGetAttributes, &current); err != nil {
		_ = file.Close()
		return nil, current, fmt.Errorf("read the project ID: %w", err)
	}
	return file, current, nil
}

func (d Directory) freeProject(file *os.File) (uint32, error) {
	for _, id := range d.projects() {
		q := quota{command: getQuota, kind: projectQuota, id: id}
		err := ioctl(file, ioctlQuota, &q)
		// A server with no quotas can still keep the ID, for the day that they are turned on.
		if isUnsupported(err) || err == nil && q.hardKiB|q.softKiB|q.usedBytes|q.hardInodes|q.softInodes|q.usedInodes == 0 {
			return id, nil
		}
		if err != nil {
			return 0, fmt.Errorf("read the quota of project %d: %w", id, err)
		}
	}
	return 0, fmt.Errorf("the project IDs %v are all in use: %w", d.projects(), unix.EOPNOTSUPP)
}

func setLimit(file *os.File, project uint32, kiB uint64) error {
	q := quota{command: setQuota, kind: projectQuota, id: project, hardKiB: kiB, valid: validBlocks}
	if err := ioctl(file, ioctlQuota, &q); err != nil {
		return fmt.Errorf("set the quota of project %d: %w", project, err)
	}
	return nil
}

// isUnsupported tells a server that will not do quotas for us from one that failed to answer.
func isUnsupported(err error) bool {
	const kernelNotSupported = unix.Errno(524) // ENOTSUPP, which Lustre lets out
	refusals := []unix.Errno{unix.EOPNOTSUPP, kernelNotSupported, unix.ENOTTY, unix.ENOSYS, unix.EINVAL, unix.ESRCH, unix.EPERM, unix.EACCES}
	return slices.ContainsFunc(refusals, func(refusal unix.Errno) bool { return errors.Is(err, refusal) })
}

func ioctl[Argument attributes | quota](file *os.File, request uintptr, argument *Argument) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), request, uintptr(unsafe.Pointer(argument))); errno != 0 {
		return errno
	}
	return nil
}
