package main

import (
	"cmp"
	"errors"
	"os"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const tracing = "/sys/kernel/tracing/"

// call is the time that one system call took.
type call struct{ from, to time.Duration }

func set(file, value string) error { return os.WriteFile(tracing+file, []byte(value), 0) }

func startTrace() error {
	if err := unix.Mount("tracefs", tracing, "tracefs", 0, ""); err != nil && !errors.Is(err, unix.EBUSY) {
		return err
	}
	errs := []error{set("trace_clock", "mono"), set("trace", "")}
	for _, name := range []string{"finit_module", "init_module", "ioctl", "mount"} {
		errs = append(errs, set("events/syscalls/sys_enter_"+name+"/enable", "1"), set("events/syscalls/sys_exit_"+name+"/enable", "1"))
	}
	return errors.Join(append(errs, set("tracing_on", "1"))...)
}

func stopTrace() ([]call, error) {
	if err := set("tracing_on", "0"); err != nil {
		return nil, err
	}
	text, err := os.ReadFile(tracing + "trace")
	return parseTrace(string(text)), err
}

// traceLine takes the thread, the time, and "(" for an entry or " " for a return.
var traceLine = regexp.MustCompile(`(?m)-(\d+) +\[\d+\] \S+ +([\d.]+): sys_\w+([( ])`)

func parseTrace(text string) (calls []call) {
	entered := map[string]time.Duration{}
	for _, match := range traceLine.FindAllStringSubmatch(text, -1) {
		at, _ := time.ParseDuration(match[2] + "s")
		if thread := match[1]; match[3] == "(" {
			entered[thread] = at
		} else if from, known := entered[thread]; known {
			calls = append(calls, call{from, at})
			delete(entered, thread)
		}
	}
	return calls
}

// covered is how much of a span has at least one call under way, so calls side by side count once.
func covered(calls []call, from, to time.Duration) (total time.Duration) {
	slices.SortFunc(calls, func(a, b call) int { return cmp.Compare(a.from, b.from) })
	for _, c := range calls {
		if begin, end := max(c.from, from), min(c.to, to); end > begin {
			total, from = total+end-begin, end
		}
	}
	return total
}
