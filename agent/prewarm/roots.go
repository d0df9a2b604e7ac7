package prewarm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// PathError says why a path given to [Job.Run] cannot be used.
type PathError struct {
	Path string
	Err  error
}

func (e *PathError) Error() string { return fmt.Sprintf("%q: %v", e.Path, e.Err) }
func (e *PathError) Unwrap() error { return e.Err }

var (
	errNotLustre   = errors.New("not on a Lustre file system; check that the volume is mounted there")
	errSpecialFile = errors.New("neither a directory nor a regular file")
	errLoneFile    = errors.New("mounted without its directory, which Lustre needs for a restore; mount the directory")
)

// root is a path to start from: absolute, and free of symbolic links.
type root struct {
	path        string
	isDirectory bool
	queue       *queue
}

// findRoots checks every path and drops those that another one covers. It adds
// a queue for each file system, by device number.
func (j *Job) findRoots(paths []string, queues map[uint64]*queue) ([]root, error) {
	var roots []root
	byPath := map[string]root{}
	for _, path := range paths {
		r, err := j.findRoot(path, queues)
		if err != nil {
			if inner, ok := errors.AsType[*fs.PathError](err); ok {
				err = inner.Err
			}
			return nil, &PathError{Path: path, Err: err}
		}
		if _, seen := byPath[r.path]; !seen {
			byPath[r.path] = r
			roots = append(roots, r)
		}
	}
	outermost := roots[:0]
	for _, r := range roots {
		if !isCovered(r, byPath) {
			outermost = append(outermost, r)
		}
	}
	return outermost, nil
}

func isCovered(r root, byPath map[string]root) bool {
	for path := r.path; path != "/"; {
		path = filepath.Dir(path)
		if byPath[path].queue == r.queue {
			return true
		}
	}
	return false
}

func (j *Job) findRoot(path string, queues map[uint64]*queue) (root, error) {
	var stat unix.Stat_t
	if err := uninterrupted(func() error { return unix.Stat(path, &stat) }); err != nil {
		return root{}, err
	}
	kind := stat.Mode & unix.S_IFMT
	if kind != unix.S_IFDIR && kind != unix.S_IFREG {
		return root{}, errSpecialFile
	}
	if !filepath.IsAbs(path) {
		here, err := os.Getwd()
		if err != nil {
			return root{}, err
		}
		path = here + "/" + path // not Join, which would apply ".." before links
	}
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return root{}, err
	}
	r := root{path: path, isDirectory: kind == unix.S_IFDIR, queue: queues[stat.Dev]}
	if r.queue == nil {
		if r.queue, err = j.openQueue(r, stat.Dev); err != nil {
			return root{}, err
		}
		queues[stat.Dev] = r.queue
	}
	return r, nil
}

func (j *Job) openQueue(r root, device uint64) (*queue, error) {
	fd, err := openAt(unix.AT_FDCWD, r.path, 0)
	if err != nil {
		return nil, err
	}
	defer closeFD(fd)
	if lustre, err := j.kernel.isLustre(fd); err != nil {
		return nil, err
	} else if !lustre {
		return nil, errNotLustre
	}

	path := r.path
	if !r.isDirectory {
		path = filepath.Dir(path)
	}
	directory, err := openAt(unix.AT_FDCWD, path, unix.O_DIRECTORY)
	if err != nil {
		return nil, fmt.Errorf("open its directory: %w", err)
	}
	stat, err := fstat(directory)
	if err == nil && stat.Dev != device {
		err = errLoneFile
	}
	if err != nil {
		closeFD(directory)
		return nil, err
	}
	return &queue{job: j, device: device, directory: directory, unsent: map[fid]bool{}}, nil
}
