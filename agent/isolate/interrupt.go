package isolate

import (
	"fmt"
	"os"
	"strings"
	"time"
)

const interruptRetry = 500 * time.Millisecond

// Interrupt kills a child unless this is a bad moment, and reports whether it did.
//
// While a request is on its way, Lustre sleeps in state I and ignores signals. Once the request has timed out it takes
// them again, but only if none is pending. So a child that is killed too early stays in the kernel, and keeps its mount
// busy, until the server is back. One that is running may be about to sleep so.
func Interrupt(child *os.Process) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", child.Pid)) // With no state to go by, kill.
	state := stateIn(string(stat))
	if state == "I" || state == "R" {
		return false
	}
	_ = child.Kill()
	return true
}

func stateIn(stat string) string {
	fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:])
	if len(fields) == 0 {
		return ""
	}
	return fields[0]
}
