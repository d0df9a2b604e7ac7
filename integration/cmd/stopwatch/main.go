// Command stopwatch times a bring-up from inside a lab guest, where the lab's own delays do not count.
//
//	stopwatch -count N -until REGEXP PROGRAM [ARG...]
//
// It prints three times in nanoseconds: until N Lustre mounts are in the table, the part of that spent in the
// system calls that do the work, and until the program has printed N lines that match. Then it ends the program.
package main

import (
	"bufio"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"regexp"
	"time"

	"golang.org/x/sys/unix"
)

func main() {
	count := flag.Int("count", 1, "how many mounts and lines to wait for")
	until := flag.String("until", "", "matches a line that says that a mount is ready")
	flag.Parse()
	if err := run(*count, regexp.MustCompile(*until), exec.Command(flag.Arg(0), flag.Args()[1:]...)); err != nil {
		log.Fatal(err)
	}
}

func run(count int, until *regexp.Regexp, cmd *exec.Cmd) error {
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	cmd.Stderr = cmd.Stdout
	if err := startTrace(); err != nil {
		return err
	}
	mountedAt := make(chan time.Duration, 1)
	go func() {
		if err := awaitMounts(count); err != nil {
			log.Fatal(err)
		}
		mountedAt <- now()
	}()
	start := now()
	if err := cmd.Start(); err != nil {
		return err
	}
	if err := awaitLines(output, until, count); err != nil {
		return err
	}
	ready, mounted := now(), <-mountedAt
	calls, err := stopTrace()
	fmt.Println(int64(mounted-start), int64(covered(calls, start, mounted)), int64(ready-start))
	_ = cmd.Process.Signal(unix.SIGTERM) // A script has ended by itself.
	_, _ = io.Copy(io.Discard, output)
	_ = cmd.Wait()
	return err
}

// now is on the clock of the kernel's trace.
func now() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t)
	return time.Duration(t.Nano())
}

func awaitMounts(count int) error {
	const path = "/proc/self/mountinfo"
	changes, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	for err == nil || errors.Is(err, unix.EINTR) {
		table, readErr := os.ReadFile(path)
		if readErr != nil || bytes.Count(table, []byte(" - lustre ")) >= count {
			return readErr
		}
		_, err = unix.Poll([]unix.PollFd{{Fd: int32(changes), Events: unix.POLLPRI}}, -1)
	}
	return err
}

func awaitLines(output io.Reader, until *regexp.Regexp, count int) error {
	var seen bytes.Buffer
	for lines := bufio.NewScanner(io.TeeReader(output, &seen)); lines.Scan(); {
		if until.Match(lines.Bytes()) {
			if count--; count == 0 {
				_, err := seen.WriteTo(os.Stderr)
				return err
			}
		}
	}
	return fmt.Errorf("the program ended too soon:\n%s", &seen)
}
