package lustre

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lustre-agent/lustre-agent/agent/host"
)

// maxWaiters bounds the threads inside Lustre that a scan returns, and also those that are queued.
const maxWaiters = 256

// Running is the [Waiter.Call] of a thread that was not asleep, so that its call could not be seen.
const Running = "running"

func scanTasks() Scan {
	start := processorTime()
	var inside, queued []Waiter
	// The threads that tell the time: this one, and those that the kernel keeps for each processor.
	timekeepers := []host.Process{host.Process(unix.Gettid())}
	for _, process := range host.Processes() {
		for _, thread := range process.Threads() {
			wchan := thread.Read("wchan")
			if strings.Contains(wchan, "smpboot") {
				timekeepers = append(timekeepers, thread)
			}
			if len(inside) == maxWaiters || sleepsElsewhere(wchan) || process.IsKernelThread() {
				continue
			}
			stack := thread.Read("stack")
			switch {
			case inLustre(stack) && !process.IsAgentChild():
				inside = append(inside, readWaiter(process, thread))
			case isQueued(stack) && len(queued) < maxWaiters && !process.IsAgentChild():
				waiter := readWaiter(process, thread)
				waiter.Queued = true
				queued = append(queued, waiter)
			}
		}
	}
	var scan Scan
	if len(inside) > 0 {
		scan.Waiters = slices.Concat(inside, queued)
		dateWaiters(scan.Waiters, timekeepers)
	}
	scan.Cost = processorTime() - start
	return scan
}

func readWaiter(process, thread host.Process) Waiter {
	call := readThreadFile(thread, "syscall")
	if call != Running {
		call += readThreadFile(thread, "io")
	}
	return Waiter{Task: process.Task(), Thread: int(thread), Call: call, Wakeups: wakeups(thread.Read("status"))}
}

// readThreadFile reads a file of the thread alone. Some of those directly under its ID sum up the whole process.
func readThreadFile(thread host.Process, name string) string {
	return thread.Read(fmt.Sprintf("task/%d/%s", thread, name))
}

// dateWaiters sets Since to when each thread last ran, where the kernel tells. Its wait began then, or earlier.
func dateWaiters(waiters []Waiter, timekeepers []host.Process) {
	clocks := readSchedulerClocks(timekeepers)
	now := time.Now()
	for i := range waiters {
		run, known := readLastRun(host.Process(waiters[i].Thread))
		if known {
			waiters[i].Since = now.Add(-clocks.since(run))
		}
	}
}

func processorTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now)
	return time.Duration(now.Nano())
}

// sleepsElsewhere spares most threads the costly look at their stack.
func sleepsElsewhere(wchan string) bool {
	for _, usual := range []string{"futex", "poll", "select", "nanosleep", "do_wait", "pipe_", "sigtimedwait", "worker_thread", "rescuer_thread", "smpboot"} {
		if strings.Contains(wchan, usual) {
			return true
		}
	}
	return false
}

// inLustre leaves out a wait for a file lock, which the application asked for.
func inLustre(stack string) bool {
	return (strings.Contains(stack, "[lustre]") || strings.Contains(stack, "[ptlrpc]")) && !strings.Contains(stack, "flock")
}

// isQueued reports whether a thread waits for the kernel's own lock on a name, a directory or an open file's position.
// One that hangs in Lustre holds those, so the next to want them hangs before it gets as far as Lustre.
func isQueued(stack string) bool {
	has := func(functions ...string) bool {
		return slices.ContainsFunc(functions, func(name string) bool { return strings.Contains(stack, name) })
	}
	innermost, _, _ := strings.Cut(stack, "\n")
	switch {
	case has(" ["):
		// It is inside some module, such as another file system's.
		return false
	case strings.Contains(innermost, "d_alloc_parallel"), strings.Contains(innermost, "fdget_pos"):
		return true
	}
	return strings.Contains(innermost, "rwsem_down") &&
		has("walk_component", "path_openat", "filename_create", "do_unlinkat", "do_rmdir", "do_renameat", "iterate_dir")
}

func wakeups(status string) uint64 {
	var count string
	if _, rest, found := strings.Cut(status, "\nvoluntary_ctxt_switches:"); found {
		_, _ = fmt.Sscan(rest, &count)
	}
	n, _ := strconv.ParseUint(count, 10, 64)
	return n
}
