package prewarm

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const entriesAtOnce = 256

// walker opens each entry relative to its directory, so that a directory
// swapped for a link cannot lead it out of the tree.
type walker struct {
	job  *Job
	crew *crew
}

// directory stays open until it has been read and its last entry has been opened.
type directory struct {
	file  *os.File
	fd    int
	users atomic.Int32
}

func (d *directory) release() {
	if d.users.Add(-1) == 0 {
		_ = d.file.Close()
	}
}

func (w walker) visitRoot(ctx context.Context, r root) {
	if ctx.Err() == nil {
		fd, err := openEntry(unix.AT_FDCWD, r.path, r.isDirectory)
		w.visit(ctx, r, fd, err)
	}
}

func openEntry(parent int, name string, isDirectory bool) (int, error) {
	if isDirectory {
		return openAt(parent, name, unix.O_NOFOLLOW|unix.O_DIRECTORY)
	}
	return openAt(parent, name, unix.O_NOFOLLOW)
}

// visit takes over fd, the result of opening r.
func (w walker) visit(ctx context.Context, r root, fd int, err error) {
	switch {
	case err != nil:
	case r.isDirectory:
		err = w.list(ctx, r, fd)
	default:
		err = r.queue.offer(ctx, r.path, fd)
	}
	if err != nil {
		w.job.fail(r.path, err)
	}
}

func (w walker) list(ctx context.Context, r root, fd int) error {
	dir := &directory{file: os.NewFile(uintptr(fd), r.path), fd: fd}
	dir.users.Add(1)
	defer dir.release()

	stat, err := fstat(fd)
	if err != nil {
		return err
	}
	if stat.Dev != r.queue.device {
		w.job.count(func(p *Progress) { p.OtherMounts++ })
		return nil
	}
	w.job.count(func(p *Progress) { p.Directories++ })

	for {
		entries, err := dir.file.ReadDir(entriesAtOnce)
		for _, entry := range entries {
			if ctx.Err() != nil {
				return nil // Run reports why the job ended
			}
			if !entry.IsDir() && !entry.Type().IsRegular() {
				continue
			}
			child := root{path: filepath.Join(r.path, entry.Name()), isDirectory: entry.IsDir(), queue: r.queue}
			dir.users.Add(1)
			w.crew.do(func() {
				fd, err := openEntry(dir.fd, entry.Name(), child.isDirectory)
				dir.release()
				w.visit(ctx, child, fd, err)
			})
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
