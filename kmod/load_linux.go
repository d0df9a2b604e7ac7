package kmod

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lustre-agent/lustre-agent/internal/kmsg"
)

// Load loads a set into the running kernel, each module as soon as those that it needs are in.
// It uses only the Name, Path and Depends of a step's Module. A module that is already loaded is passed over.
//
// If a step that is not optional fails, Load unloads what it loaded and returns a [*Problem] that quotes the
// kernel's log. It cannot be interrupted, and takes as long as the modules take to start.
func Load(set Set) (Outcome, error) {
	log := kmsg.Open()
	defer log.Close()

	var (
		mu      sync.Mutex
		outcome = Outcome{Skipped: map[string]*Problem{}}
		refused = map[string]error{}
		// unmet maps a step that was not tried to the refused one that it needs.
		unmet   = map[string]string{}
		aborted bool
		group   sync.WaitGroup
		done    = map[string]chan struct{}{}
	)
	for _, step := range set {
		var earlier []chan struct{} // Only earlier steps are awaited, so a set in a bad order cannot deadlock.
		for _, name := range slices.Concat(step.Depends, step.After) {
			if done[name] != nil {
				earlier = append(earlier, done[name])
			}
		}
		finished := make(chan struct{})
		done[step.Name] = finished
		group.Go(func() {
			defer close(finished)
			for _, c := range earlier {
				<-c
			}
			mu.Lock()
			for _, name := range step.Depends {
				if refused[name] != nil {
					unmet[step.Name] = name
				} else if unmet[name] != "" {
					unmet[step.Name] = unmet[name]
				}
			}
			skip := aborted || unmet[step.Name] != ""
			mu.Unlock()
			if skip {
				return
			}
			err := insert(step)
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				outcome.Loaded = append(outcome.Loaded, step.Name)
			} else if !errors.Is(err, unix.EEXIST) {
				refused[step.Name] = err
				aborted = aborted || !step.Optional
			}
		})
	}
	group.Wait()
	if len(refused) == 0 {
		return outcome, nil
	}

	lines, policy := log.Lines(), ReadPolicy("/")
	for _, step := range set {
		if err := refused[step.Name]; err != nil {
			p := explain(step, err, lines, policy)
			if !step.Optional {
				outcome.Loaded = rollBack(outcome.Loaded, p)
				return outcome, p
			}
			outcome.Skipped[step.Name] = p
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unmet)) {
		outcome.Skipped[name] = outcome.Skipped[unmet[name]]
	}
	return outcome, nil
}

// rollBack returns the modules that would not go.
func rollBack(loaded []string, p *Problem) (left []string) {
	for _, name := range slices.Backward(loaded) {
		if Unload(name) != nil {
			left = slices.Insert(left, 0, name)
		}
	}
	if len(left) > 0 {
		p.Message += fmt.Sprintf(" (%s came into use meanwhile and stayed loaded)", strings.Join(left, ", "))
	}
	return left
}

func insert(step Step) error {
	if p := step.Settings.validate(step.Name); p != nil {
		return p
	}
	f, size, err := openRegular(step.Path)
	if err != nil {
		return damaged(step.Path, err)
	}
	defer f.Close()
	// Passing the file lets the kernel's security modules judge where it came from.
	switch format := compressionOf(f); format {
	case "":
		return retryInterrupted(func() error { return unix.FinitModule(int(f.Fd()), step.Settings.String(), 0) })
	case kernelValue("/", "sys/module/compression"):
		err := retryInterrupted(func() error {
			return unix.FinitModule(int(f.Fd()), step.Settings.String(), unix.MODULE_INIT_COMPRESSED_FILE)
		})
		// The kernel's xz knows fewer checksums than the xz program writes.
		if !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.EOPNOTSUPP) {
			return err
		}
	}
	content, err := newImage(f, size)
	if err != nil {
		return damaged(step.Path, err)
	}
	data, err := content.bytes(0, uint64(content.size))
	if err != nil {
		return damaged(step.Path, err)
	}
	return retryInterrupted(func() error { return unix.InitModule(data, step.Settings.String()) })
}

// retryInterrupted is for the signals of Go's scheduler, which end a wait for another module.
func retryInterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// Unload removes a module from the running kernel. It never forces, and returns nil if the module is not loaded.
// If the module is in use the error wraps [ErrInUse] and names the modules that hold it.
//
// Removing obdclass takes a second on a kernel before Linux 6.7.
func Unload(name string) error {
	// Lustre 2.15's ptlrpc leaves RCU callbacks into obdclass as it goes. If obdclass follows at once, the kernel panics.
	if name == "obdclass" && IsLoaded("/", name) {
		awaitRCUCallbacks()
	}
	err := retryInterrupted(func() error { return unix.DeleteModule(loadedName("/", name), unix.O_NONBLOCK) })
	switch {
	case err == nil || errors.Is(err, unix.ENOENT):
		return nil
	case errors.Is(err, unix.EWOULDBLOCK):
		if holders := Holders("/", name); len(holders) > 0 {
			return fmt.Errorf("unload %s: %w by %s", name, ErrInUse, strings.Join(holders, ", "))
		}
		return fmt.Errorf("unload %s: %w, as by a mount, a network or an open device", name, ErrInUse)
	}
	return fmt.Errorf("unload %s: %w", name, err)
}

func awaitRCUCallbacks() {
	if os.WriteFile("/sys/module/rcutree/parameters/do_rcu_barrier", []byte("1"), 0) != nil {
		// A grace period takes some milliseconds.
		time.Sleep(time.Second)
	}
}
