package lustre

import (
	"strconv"
	"strings"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/host"
)

// lastRun is where and when a thread last ran. The time is on the scheduler's clock of that processor.
type lastRun struct {
	processor int
	at        time.Duration
}

// schedulerClocks holds, for each processor, the latest time that its scheduler's clock is known to have reached.
// One clock will not do for all: each leaves out the time that interrupts and the hypervisor took from its processor.
type schedulerClocks map[int]time.Duration

// readSchedulerClocks asks threads that run often. The kernel's watchdog runs one on each processor every few seconds.
func readSchedulerClocks(threads []host.Process) schedulerClocks {
	clocks := schedulerClocks{}
	for _, thread := range threads {
		run, known := readLastRun(thread)
		if known {
			clocks[run.processor] = max(clocks[run.processor], run.at)
		}
	}
	return clocks
}

// since returns the least time that can have passed since a run.
func (c schedulerClocks) since(run lastRun) time.Duration { return max(c[run.processor]-run.at, 0) }

// readLastRun fails for a thread that moves to another processor meanwhile, and on a kernel that has no sched file.
func readLastRun(thread host.Process) (run lastRun, known bool) {
	processor, known := parseProcessor(readThreadFile(thread, "stat"))
	if !known {
		return run, false
	}
	at := parseRunTime(readThreadFile(thread, "sched"))
	afterwards, known := parseProcessor(readThreadFile(thread, "stat"))
	return lastRun{processor: processor, at: at}, known && afterwards == processor && at > 0
}

// parseProcessor reads a thread's stat file. The name in it, which ends at the last bracket, may hold anything.
func parseProcessor(stat string) (processor int, known bool) {
	const processorField = 36
	fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:])
	if len(fields) <= processorField {
		return 0, false
	}
	processor, err := strconv.Atoi(fields[processorField])
	return processor, err == nil
}

// parseRunTime reads a thread's sched file, or returns 0. The thread's name comes first, so the last match counts.
func parseRunTime(sched string) time.Duration {
	start := strings.LastIndex(sched, "\nse.exec_start")
	if start < 0 {
		return 0
	}
	line, _, _ := strings.Cut(sched[start+1:], "\n")
	_, milliseconds, _ := strings.Cut(line, ":")
	at, _ := time.ParseDuration(strings.TrimSpace(milliseconds) + "ms")
	return max(at, 0)
}
