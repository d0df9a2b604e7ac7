package lustre

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/lustre-agent/lustre-agent/agent/host"
)

func TestStacksThatAreQueued(t *testing.T) {
	for functions, want := range map[string]bool{
		"d_alloc_parallel,__lookup_slow,walk_component,path_openat":   true,
		"__fdget_pos,ksys_write":                                      true,
		"rwsem_down_write_slowpath,filename_create,do_mkdirat":        true,
		"rwsem_down_write_slowpath,vm_mmap_pgoff":                     false,
		"d_alloc_parallel,nfs_atomic_open [nfs],path_openat":          false,
		"wait_woken,ptlrpc_set_wait [ptlrpc],walk_component":          false,
		"wait_for_partner,fifo_open,do_dentry_open,path_openat,other": false,
	} {
		if got := isQueued("[<0>] " + strings.ReplaceAll(functions, ",", "\n[<0>] ")); got != want {
			t.Errorf("isQueued(%s) = %t", functions, got)
		}
	}
}

func TestOtherThreadsWorkDoesNotEndAWait(t *testing.T) {
	thread, release := make(chan host.Process), make(chan struct{})
	defer close(release)
	go func() {
		runtime.LockOSThread()
		thread <- host.Process(unix.Gettid())
		<-release
	}()
	asleep := <-thread
	before := readThreadFile(asleep, "io")
	if before == "" {
		t.Skip("SKIPPED, NOT PROVED: this kernel does not count a thread's I/O")
	}
	// The first read has itself added to the process's counts. The thread may still be on its way to sleep.
	for range 100 {
		time.Sleep(10 * time.Millisecond)
		after := readThreadFile(asleep, "io")
		if after == before {
			return
		}
		before = after
	}
	t.Error("the counts of a sleeping thread keep changing")
}

func TestKernelTellsHowLongAThreadHasSlept(t *testing.T) {
	if _, err := os.Stat("/proc/self/sched"); err != nil {
		t.Skip("SKIPPED, NOT PROVED: this kernel has no sched file")
	}
	// The sleeper inherits this thread's one processor. The thread ends with the test, since it stays locked.
	runtime.LockOSThread()
	self := host.Process(unix.Gettid())
	run, _ := readLastRun(self)
	var one unix.CPUSet
	one.Set(run.processor)
	if err := unix.SchedSetaffinity(0, &one); err != nil {
		t.Fatal(err)
	}
	started := time.Now()
	sleeper := exec.CommandContext(t.Context(), "sleep", "600")
	if err := sleeper.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = sleeper.Wait() })
	for time.Since(started) < time.Minute {
		time.Sleep(100 * time.Millisecond)
		waiters := []Waiter{{Thread: sleeper.Process.Pid}}
		dateWaiters(waiters, []host.Process{self})
		since := waiters[0].Since
		if !since.IsZero() && since.Before(started) {
			t.Fatalf("it is said to have slept since %v before its start", started.Sub(since))
		}
		if !since.IsZero() && time.Since(since) > 500*time.Millisecond {
			return
		}
	}
	t.Error("the sleep never shows")
}

func TestSchedulerFilesWhateverTheThreadIsCalled(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.OneOf(rapid.String(), rapid.Just("\nse.exec_start:9"), rapid.Just(") 1 2")).Draw(t, "name")
		processor := rapid.IntRange(0, 4095).Draw(t, "processor")
		at := time.Duration(rapid.Int64Range(0, 1<<60).Draw(t, "at"))
		stat := fmt.Sprintf("12 (%s) S%s %d 0 0", name, strings.Repeat(" 1", 35), processor)
		if got, known := parseProcessor(stat); got != processor || !known {
			t.Errorf("parseProcessor(%q) = %d, %t", stat, got, known)
		}
		sched := fmt.Sprintf("%s (12, #threads: 1)\n---\nse.exec_start   :   %d.%06d\nse.vruntime : 1.0", name, int64(at/1e6), int64(at%1e6))
		if got := parseRunTime(sched); (got - at).Abs() > time.Microsecond {
			t.Errorf("parseRunTime(%q) = %v; want %v", sched, got, at)
		}
	})
}

func FuzzThreadFiles(f *testing.F) {
	f.Add("a (1, #threads: 1)\nse.exec_start : 432232.621844\n")
	f.Add("1 (a) S" + strings.Repeat(" 1", 40))
	f.Fuzz(func(t *testing.T, text string) {
		parseProcessor(text)
		isQueued(text)
		if at := parseRunTime(text); at < 0 {
			t.Errorf("%q gives %v", text, at)
		}
	})
}
