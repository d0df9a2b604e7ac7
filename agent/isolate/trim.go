package isolate

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// KeepSmall gives back, from time to time, the memory that only start-up needed: free heap, and the pages of the binary
// that were touched once. Those are clean, so the kernel maps in again whichever are still in use.
func KeepSmall() {
	// A huge page would round each small heap up to megabytes. Children inherit this.
	_ = unix.Prctl(unix.PR_SET_THP_DISABLE, 1, 0, 0, 0)
	var trimAfter func(time.Duration)
	trimAfter = func(wait time.Duration) {
		time.AfterFunc(wait, func() {
			debug.FreeOSMemory()
			dropCleanPages()
			trimAfter(min(2*wait, time.Hour))
		})
	}
	trimAfter(15 * time.Second)
}

func dropCleanPages() {
	binary, _ := os.Readlink("/proc/self/exe")
	maps, _ := os.ReadFile("/proc/self/smaps")
	var start, end uintptr
	candidate := false
	for line := range strings.Lines(string(maps)) {
		var from, to uintptr
		var access string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &from, &to, &access); err == nil {
			start, end = from, to
			candidate = binary != "" && strings.HasSuffix(line, binary+"\n") && !strings.Contains(access, "w")
		}
		// A mapping with a page of its own, such as one that was relocated, would lose that.
		if fields := strings.Fields(line); candidate && len(fields) > 1 && fields[0] == "Anonymous:" && fields[1] == "0" {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED)
		}
	}
}
