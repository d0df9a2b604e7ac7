package prewarm

import "sync"

// crew runs tasks in parallel and has no backlog: when every hand is busy the
// caller does the task itself. That keeps a walk's memory apart from the size of the tree.
type crew struct {
	busy    chan struct{}
	running sync.WaitGroup
}

// newCrew counts the caller as one of size.
func newCrew(size int) *crew { return &crew{busy: make(chan struct{}, size-1)} }

func (c *crew) do(task func()) {
	select {
	case c.busy <- struct{}{}:
		c.running.Go(func() {
			task()
			<-c.busy
		})
	default:
		task()
	}
}

func (c *crew) wait() { c.running.Wait() }
