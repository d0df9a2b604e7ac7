package lustre

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// requestMDName is LL_IOC_GETMDNAME of lustre_user.h.
const requestMDName = 0x80806683

// withRoot opens a mount's root, having made sure that it still is that mount. With O_PATH the open sends no request.
func withRoot(m Mount, flags int, use func(fd int) error) error {
	fd, err := unix.Open(m.Path, flags|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open %s: %w", m.Path, err)
	}
	defer func() { _ = unix.Close(fd) }()
	info, _ := readKernelFile(fmt.Sprintf("/proc/self/fdinfo/%d", fd))
	if !strings.Contains(info+"\n", fmt.Sprintf("mnt_id:\t%d\n", m.MountID)) {
		return fmt.Errorf("%s is no longer the same mount", m.Path)
	}
	return use(fd)
}

func ioctl(fd int, request uintptr, buffer []byte) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(&buffer[0]))); errno != 0 {
		return errno
	}
	return nil
}

func (t tree) probe(m Mount) error {
	if m.Path == "" {
		return t.askMDT(m)
	}
	return withRoot(m, unix.O_PATH, func(root int) error {
		// A name that was never looked up is in no cache.
		var stat unix.Stat_t
		err := unix.Fstatat(root, fmt.Sprintf(".lustre-agent-probe-%016x", rand.Uint64()), &stat, unix.AT_SYMLINK_NOFOLLOW)
		switch {
		case err == nil, errors.Is(err, unix.ENOENT):
			return nil
		case errors.Is(err, os.ErrPermission):
			// Root is squashed. The client may have refused by itself, so ask in a way that needs no permission.
			return t.askMDT(m)
		}
		return fmt.Errorf("look up a name in %s: %w", m.Path, err)
	})
}

func (t tree) askMDT(m Mount) error {
	target := Import{Target: m.Instance.FSName + "-MDT0000", Kind: snapshot.MDT}
	if _, err := t.readFile(m.dir(target) + "filesfree"); err != nil {
		return fmt.Errorf("ask %s: %w", target.Target, err)
	}
	return nil
}

func (t tree) identify(m Mount, claimed []Instance) (Instance, error) {
	all := slices.DeleteFunc(t.instances(), func(i Instance) bool { return i.FSName != m.Instance.FSName })
	free := slices.DeleteFunc(slices.Clone(all), func(i Instance) bool { return slices.Contains(claimed, i) })
	switch {
	case len(free) == 1:
		return free[0], nil
	case m.Path == "":
		return Instance{}, fmt.Errorf("%d mounts of %s are under way", len(free), m.Instance.FSName)
	case len(all) == 1:
		return all[0], nil
	}
	name := make([]byte, 128)
	err := withRoot(m, unix.O_RDONLY, func(root int) error { return ioctl(root, requestMDName, name) })
	if errors.Is(err, os.ErrPermission) && len(free) > 0 {
		// A squashed root may not open the directory. Any instance talks to the same servers.
		return free[0], nil
	} else if err != nil {
		return Instance{}, err
	}
	name, _, _ = bytes.Cut(name, []byte{0})
	fsName, id, found := strings.Cut(string(name), "-clilmv-")
	if !found {
		return Instance{}, fmt.Errorf("%s names its metadata device %q", m.Path, name)
	}
	return Instance{FSName: fsName, ID: id}, nil
}
