package prewarm

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const maxRetries = 2

var errRestoreFailed = errors.New("still released after three restores; check that its object exists in the archive and may be read")

// watch hands a queued file to await. It blocks, and so pauses the walk, while too many are outstanding.
func (j *Job) watch(ctx context.Context, file releasedFile) {
	if !j.options.Wait {
		return
	}
	file.seenQueued = time.Now()
	select {
	case j.pending <- file:
	case <-ctx.Done():
	}
}

// await returns when the walk has ended and every file is back or has failed.
func (j *Job) await(ctx context.Context) {
	var outstanding []releasedFile
	incoming := j.pending
	poll := time.NewTimer(j.pollEvery)
	defer poll.Stop()
	for incoming != nil || len(outstanding) > 0 {
		accepting := incoming
		if len(outstanding) >= j.options.MaxPending {
			accepting = nil
		}
		select {
		case <-ctx.Done():
			return
		case file, walking := <-accepting:
			if walking {
				outstanding = append(outstanding, file)
			} else {
				incoming = nil
			}
		case <-poll.C:
			outstanding = j.poll(ctx, outstanding)
			poll.Reset(j.pollEvery)
		}
	}
}

// poll returns the files that are still to come.
func (j *Job) poll(ctx context.Context, files []releasedFile) []releasedFile {
	hands := newCrew(j.options.Parallel)
	for i := range files {
		hands.do(func() {
			if ctx.Err() != nil {
				return
			}
			file := &files[i]
			back, err := j.isBack(file)
			switch {
			case err != nil && ctx.Err() == nil:
				j.fail(file.path, err)
			case back:
				j.count(func(p *Progress) { p.Restored++; p.RestoredBytes += file.size })
			default:
				return
			}
			*file = releasedFile{}
		})
	}
	hands.wait()
	return slices.DeleteFunc(files, func(file releasedFile) bool { return file.queue == nil })
}

func (j *Job) isBack(file *releasedFile) (bool, error) {
	fd, err := openEntry(unix.AT_FDCWD, file.path, false)
	if err != nil {
		return false, err
	}
	flags, err := j.kernel.state(fd)
	closeFD(fd)
	if err != nil || flags&stateReleased == 0 {
		return err == nil, err
	}
	// A restore that fails just leaves the queue, and the file stays released.
	if time.Since(file.seenQueued) < j.recheckEvery || !file.queue.claim(file.fid) {
		return false, nil
	}
	defer file.queue.forget(*file)
	asked, err := file.queue.ensureQueued(*file)
	if asked {
		file.retries++
	}
	file.seenQueued = time.Now()
	return false, err
}
