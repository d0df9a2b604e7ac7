package prewarm

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

var errLost = errors.New("released, and its copy in the archive is marked lost")

// releasedFile is a file whose data is only in the archive.
type releasedFile struct {
	path  string
	fid   fid
	size  int64
	queue *queue
	// seenQueued is when the server last had a restore for it.
	seenQueued time.Time
	retries    int
}

// queue gathers one file system's released files into requests.
//
// It never asks for a file that is being restored: up to Lustre 2.15 such a
// request holds a server thread until the first restore ends.
type queue struct {
	job       *Job
	device    uint64
	directory int

	mu    sync.Mutex
	batch []releasedFile
	// unsent holds the files that the server cannot know of yet, so that a second hard link is not sent too.
	unsent map[fid]bool
}

// offer queues the file if it is released, and closes fd.
func (q *queue) offer(ctx context.Context, path string, fd int) error {
	j := q.job
	j.count(func(p *Progress) { p.Files++ })
	file, released, err := q.examine(path, fd)
	if err != nil || !released {
		closeFD(fd)
		return err
	}
	j.count(func(p *Progress) { p.Released++; p.ReleasedBytes += file.size })
	if j.options.DryRun {
		closeFD(fd)
		return nil
	}

	first := q.claim(file.fid)
	restoring := !first
	if first {
		restoring, err = j.kernel.isRestoring(fd)
	}
	closeFD(fd)
	if first && (restoring || err != nil) {
		q.forget(file)
	}
	switch {
	case err != nil:
		return fmt.Errorf("ask for its HSM action: %w", err)
	case restoring:
		j.count(func(p *Progress) { p.AlreadyQueued++ })
		j.watch(ctx, file)
	default:
		q.send(ctx, q.add(file))
	}
	return nil
}

func (q *queue) examine(path string, fd int) (file releasedFile, released bool, err error) {
	flags, err := q.job.kernel.state(fd)
	switch {
	case err != nil:
		return file, false, fmt.Errorf("read its HSM state: %w", err)
	case flags&stateReleased == 0:
		return file, false, nil
	case flags&stateLost != 0:
		return file, false, errLost
	}
	id, err := q.job.kernel.fid(fd)
	if err != nil {
		return file, false, fmt.Errorf("read its FID: %w", err)
	}
	stat, err := fstat(fd)
	return releasedFile{path: path, fid: id, size: stat.Size, queue: q}, true, err
}

func (q *queue) claim(id fid) (first bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	first = !q.unsent[id]
	q.unsent[id] = true
	return first
}

func (q *queue) forget(files ...releasedFile) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, file := range files {
		delete(q.unsent, file.fid)
	}
}

// add returns the batch once it is full.
func (q *queue) add(file releasedFile) (full []releasedFile) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.batch = append(q.batch, file)
	if len(q.batch) >= min(batchSize, q.job.options.MaxPending) {
		full, q.batch = q.batch, nil
	}
	return full
}

// flush sends what is left when the walk has ended.
func (q *queue) flush(ctx context.Context) { q.send(ctx, q.batch) }

func (q *queue) send(ctx context.Context, batch []releasedFile) {
	if len(batch) == 0 || ctx.Err() != nil {
		return
	}
	j := q.job
	queued := batch
	if err := q.request(batch...); err != nil {
		queued = nil
		// The error does not say which file it is about.
		for _, file := range batch {
			if ctx.Err() != nil {
				return
			}
			if _, err := q.ensureQueued(file); err == nil {
				queued = append(queued, file)
			} else if ctx.Err() == nil {
				j.fail(file.path, err)
			}
		}
	}
	q.forget(batch...)
	j.count(func(p *Progress) { p.Queued += int64(len(queued)) })
	for _, file := range queued {
		j.watch(ctx, file)
	}
}

func (q *queue) request(files ...releasedFile) error {
	err := q.job.kernel.restore(q.directory, files)
	switch {
	case errors.Is(err, unix.EAGAIN):
		q.job.abort(ErrNoCoordinator)
	case errors.Is(err, unix.EPERM):
		return fmt.Errorf("the server refused to restore it (%w); see its mdt.*.hsm.*_request_mask", err)
	case err != nil:
		return fmt.Errorf("ask for its restore: %w", err)
	}
	return err
}

// ensureQueued asks for one file unless it is back or on its way.
func (q *queue) ensureQueued(file releasedFile) (asked bool, err error) {
	fd, err := openEntry(unix.AT_FDCWD, file.path, false)
	if err != nil {
		return false, err
	}
	defer closeFD(fd)
	// The action comes first: a restore that ends between the two questions then shows in the state.
	if restoring, err := q.job.kernel.isRestoring(fd); err != nil || restoring {
		return false, err
	}
	now, released, err := q.examine(file.path, fd)
	switch {
	case err != nil || !released:
		return false, err
	case file.retries >= maxRetries:
		return false, errRestoreFailed
	}
	return true, q.request(now)
}
