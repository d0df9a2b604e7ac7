package node

import (
	"context"
	"math/rand/v2"
	"time"
)

// callTimeout bounds a call that should not wait on a server at all.
const callTimeout = 30 * time.Second

// job is work that runs beside the loop, one at a time.
type job struct {
	running bool
	// next is the earliest time at which it may start again.
	next   time.Time
	cancel context.CancelFunc
}

// work runs off the loop, so it may touch only the host, the records and the values that it was given.
// The loop applies the function that it returns.
type work func(ctx context.Context) (apply func())

// due reports whether a time has come, and otherwise has the loop woken then.
func (l *loop) due(at time.Time) bool {
	if !at.After(l.now) {
		return true
	}
	if at.Before(l.wakeAt) {
		l.wakeAt = at
	}
	return false
}

// again has the loop take another turn at once.
func (l *loop) again() { l.wakeAt = l.now }

func (l *loop) mayStart(j *job) bool { return !j.running && l.due(j.next) }

// start runs a job that convergence waits for.
func (l *loop) start(j *job, timeout time.Duration, w work) {
	l.unfinished++
	l.startRoutine(j, timeout, func(ctx context.Context) func() {
		apply := w(ctx)
		return func() {
			l.unfinished--
			apply()
		}
	})
}

// startRoutine runs a job that goes on for as long as the agent does.
func (l *loop) startRoutine(j *job, timeout time.Duration, w work) {
	ctx, cancel := context.WithTimeout(l.ctx, timeout)
	j.running, j.cancel = true, cancel
	l.jobs.Go(func() {
		defer cancel()
		apply := w(ctx)
		if l.ctx.Err() != nil {
			return
		}
		l.post(func() {
			j.running = false
			apply()
		})
	})
}

// post has the loop run a function.
func (l *loop) post(apply func()) {
	l.agent.tell(func(n *news) { n.results = append(n.results, apply) })
}

func (j *job) stop() {
	if j.running {
		j.cancel()
	}
}

// waitForJobs gives up after a moment, so that the agent ends promptly whatever a job does.
func (l *loop) waitForJobs() {
	done := make(chan struct{})
	go func() {
		l.jobs.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(time.Second):
	}
}

// after returns a time some way off. The jitter keeps a fleet that started together from acting together.
func (l *loop) after(d time.Duration) time.Time { return l.now.Add(d + rand.N(d/4+1)) }

// backOff returns the time of the next try after some failures in a row.
func (l *loop) backOff(failures int, longest time.Duration) time.Time {
	if l.once {
		return l.now.Add(time.Hour)
	}
	return l.after(min(time.Second<<min(failures, 10), longest))
}

// step makes a change and reports it. Jobs call it.
func (l *loop) step(stage, action string, change func() error) error {
	begun := time.Now()
	err := change()
	l.noteStep(stage, action, time.Since(begun), err)
	return err
}

func (l *loop) noteStep(stage, action string, took time.Duration, err error) {
	step := Step{Stage: stage, Action: action, Seconds: took.Seconds()}
	if err != nil {
		step.Error = err.Error()
		l.log.Warn(action, "stage", stage, "took", took.Round(time.Millisecond), "error", err)
	} else {
		l.log.Info(action, "stage", stage, "took", took.Round(time.Millisecond))
	}
	if onStep := l.agent.options.OnStep; onStep != nil {
		onStep(step)
	}
}
