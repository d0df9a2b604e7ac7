package lustre

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lustre-agent/lustre-agent/agent/host"
)

const maxWaiters = 256

func scanTasks() Scan {
	var scan Scan
	start := processorTime()
	for _, process := range host.Processes() {
		for _, thread := range process.Threads() {
			if len(scan.Waiters) == maxWaiters || sleepsElsewhere(thread.Read("wchan")) {
				continue
			}
			if process.IsKernelThread() || !inLustre(thread.Read("stack")) || process.IsAgentChild() {
				continue
			}
			scan.Waiters = append(scan.Waiters, Waiter{
				Task: process.Task(), Thread: int(thread),
				Call:    thread.Read("syscall") + thread.Read("io"),
				Wakeups: wakeups(thread.Read("status")),
			})
		}
	}
	scan.Cost = processorTime() - start
	return scan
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

func wakeups(status string) uint64 {
	var count string
	if _, rest, found := strings.Cut(status, "\nvoluntary_ctxt_switches:"); found {
		_, _ = fmt.Sscan(rest, &count)
	}
	n, _ := strconv.ParseUint(count, 10, 64)
	return n
}
