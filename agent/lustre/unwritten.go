package lustre

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// dirtyFiles count a page from the write that dirtied it until the server's answer. Both are in sysfs, which lockdown
// leaves open. A metadata device has no count of bytes, only of the room that they will take, which is a little more.
var dirtyFiles = map[snapshot.TargetKind]string{
	snapshot.OST: "cur_dirty_bytes",
	snapshot.MDT: "cur_dirty_grant_bytes",
}

func (t tree) unwritten(m Mount) (uint64, error) {
	targets := t.targets(m.Instance)
	if len(targets) == 0 {
		return 0, fmt.Errorf("%s: %w", m.Instance.name(), os.ErrNotExist)
	}
	var total uint64
	for _, target := range targets {
		bytes, err := t.unwrittenTo(m, target)
		if err != nil {
			return 0, err
		}
		total += bytes
	}
	return total, nil
}

func (t tree) unwrittenTo(m Mount, target Import) (uint64, error) {
	file := m.dir(target) + dirtyFiles[target.Kind]
	text, err := t.readFile(file)
	if errors.Is(err, os.ErrNotExist) {
		// The device is being set up or taken down, or is too old to keep file data on an MDT.
		return 0, nil
	}
	if err != nil {
		return 0, fmt.Errorf("read %s: %w", file, err)
	}
	bytes, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("read %s: %w", file, err)
	}
	return bytes, nil
}

func (t tree) flush(m Mount) error {
	if m.Path == "" {
		return t.flushDevices(m)
	}
	err := withRoot(m, unix.O_RDONLY, unix.Syncfs)
	if errors.Is(err, os.ErrPermission) {
		// A squashed root may not open the directory.
		return t.flushDevices(m)
	}
	return err
}

// flushDevices needs no path. It has each device with unwritten data give up its idle locks, which writes what they cover.
// That also empties the device's cache, so syncfs is better where it can be used.
func (t tree) flushDevices(m Mount) error {
	var errs []error
	for _, target := range t.targets(m.Instance) {
		bytes, err := t.unwrittenTo(m, target)
		if bytes > 0 {
			err = t.writeFile("ldlm/namespaces/"+path.Base(m.dir(target))+"/lru_size", "clear")
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
