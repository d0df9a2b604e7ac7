// Package prewarm brings released files, whose data is only in an archive such
// as S3, back into Lustre. It speaks the HSM ioctls itself and needs no lfs.
//
// It keeps no state of its own. The server knows what is released and what is
// queued, so a run can be repeated at any point and asks for nothing twice.
package prewarm

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Defaults for the [Options] that are left at zero.
const (
	DefaultParallel   = 16
	DefaultMaxPending = 8192
)

// Options say how a [Job] works.
type Options struct {
	// Parallel is how many files are examined at once.
	Parallel int
	// Wait makes the job last until every file is back.
	Wait bool
	// MaxPending is how many restores may be outstanding with Wait. The walk pauses at that number.
	MaxPending int
	// DryRun counts the released files and queues nothing.
	DryRun bool
	// OnFailure is told of each file or directory that fails, one at a time.
	OnFailure func(path string, err error)
}

// Progress counts what a [Job] has done so far.
type Progress struct {
	Directories   int64 `json:"directories"`
	Files         int64 `json:"files"`
	Released      int64 `json:"released"`
	ReleasedBytes int64 `json:"releasedBytes"`
	Queued        int64 `json:"queued"`
	AlreadyQueued int64 `json:"alreadyQueued"`
	Restored      int64 `json:"restored"`
	RestoredBytes int64 `json:"restoredBytes"`
	// Vanished counts files that were removed or renamed after they were listed.
	Vanished int64 `json:"vanished"`
	// OtherMounts counts directories left out because another file system is mounted on them.
	OtherMounts int64 `json:"otherMounts"`
	Failed      int64 `json:"failed"`
}

// ErrNoCoordinator means that the server accepts no restore at all.
var ErrNoCoordinator = errors.New("the server's HSM coordinator is not running; " +
	"on FSx check the file system's link to S3, elsewhere set mdt.*.hsm_control=enabled")

// Job is one run over some paths.
type Job struct {
	options Options
	kernel  kernel
	// pollEvery is the pause between looks at the outstanding files, and
	// recheckEvery that between asking whether one is still in the server's queue.
	pollEvery, recheckEvery time.Duration

	abort   context.CancelCauseFunc
	pending chan releasedFile

	mu       sync.Mutex
	progress Progress
}

// New prepares a job, to be run once.
func New(options Options) *Job {
	options.Parallel = cmp.Or(options.Parallel, DefaultParallel)
	options.MaxPending = cmp.Or(options.MaxPending, DefaultMaxPending)
	options.Wait = options.Wait && !options.DryRun
	return &Job{options: options, kernel: linux, pollEvery: time.Second, recheckEvery: time.Minute}
}

// Progress may be called while the job runs.
func (j *Job) Progress() Progress {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.progress
}

// Run restores the released files at and below paths. It follows a symbolic
// link only where a path itself is one. A file that fails is counted and does
// not stop the others. If a path cannot be used, Run returns a [*PathError]
// and has queued nothing.
//
// When ctx ends Run returns at once, even if calls are stuck on a dead server.
func (j *Job) Run(ctx context.Context, paths []string) error {
	ctx, j.abort = context.WithCancelCause(ctx)
	defer j.abort(nil)
	done := make(chan error, 1)
	go func() { done <- j.run(ctx, paths) }()
	select {
	case err := <-done:
		return cmp.Or(err, context.Cause(ctx))
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (j *Job) run(ctx context.Context, paths []string) error {
	queues := map[uint64]*queue{}
	defer func() {
		for _, q := range queues {
			closeFD(q.directory)
		}
	}()
	roots, err := j.findRoots(paths, queues)
	if err != nil {
		return err
	}

	var waiting sync.WaitGroup
	j.pending = make(chan releasedFile)
	if j.options.Wait {
		waiting.Go(func() { j.await(ctx) })
	}
	w := walker{job: j, crew: newCrew(j.options.Parallel)}
	for _, r := range roots {
		w.crew.do(func() { w.visitRoot(ctx, r) })
	}
	w.crew.wait()
	for _, q := range queues {
		q.flush(ctx)
	}
	close(j.pending)
	waiting.Wait()
	return nil
}

func (j *Job) count(change func(*Progress)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change(&j.progress)
}

func (j *Job) fail(path string, err error) {
	j.count(func(p *Progress) {
		if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESTALE) {
			p.Vanished++
			return
		}
		p.Failed++
		if j.options.OnFailure != nil {
			j.options.OnFailure(path, err)
		}
	})
}
