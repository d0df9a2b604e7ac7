package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/mount"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const (
	// unmountLimit covers a disconnect from dead servers.
	unmountLimit = 90 * time.Second
	// probeLimit covers a request's timeout. Until then a probe cannot be ended.
	probeLimit = 3 * time.Minute
)

type unmountResult struct {
	Paths []string `json:"paths"`
	// Detached are the former paths of superblocks that have left the mount table and live on.
	Detached       []string        `json:"detached,omitempty"`
	Holders        []snapshot.Task `json:"holders"`
	UnwrittenBytes uint64          `json:"unwrittenBytes,omitempty"`
	Forced         bool            `json:"forced"`
	Unmounted      bool            `json:"unmounted"`
}

func newUnmountCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unmount NAME",
		Short: "Unmount a dead file system, so that the agent mounts it afresh",
		Long: "Unmount a file system on this node. A running agent then mounts it afresh.\n" +
			"Without --force only an unused mount goes. With it, every process and pod that uses the mount gets errors\n" +
			"from then on, unwritten data is lost, and the pods must be restarted.",
		Args: cobra.ExactArgs(1),
	}
	flags, format := addMachineFlags(cmd, slog.LevelError), addOutputFlag(cmd)
	force := cmd.Flags().Bool("force", false, "cut the mount's connections and unmount it though it is in use")
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		m, err := flags.open(cmd, true)
		if err != nil {
			return err
		}
		defer m.close()
		name := args[0]
		targets, result, err := m.examine(cmd.Context(), name, *force)
		if err != nil {
			return err
		}
		if *force {
			err = confirmForce(cmd, name, result, *yes)
		} else {
			err = checkUnused(name, result)
		}
		if err == nil {
			err = m.unmountAll(cmd.Context(), targets, *force, cmd.ErrOrStderr())
		}
		result.Unmounted = err == nil
		if *format == outputJSON {
			return errors.Join(err, printJSON(cmd.OutOrStdout(), result))
		}
		if err != nil {
			return err
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), result.summary())
		return err
	}
	return cmd
}

func (r unmountResult) summary() string {
	var text strings.Builder
	if len(r.Paths) > 0 {
		fmt.Fprintln(&text, "unmounted", strings.Join(r.Paths, " and "))
	}
	if r.Forced && len(r.Detached) > 0 {
		fmt.Fprintln(&text, "cut the connections of what was mounted at", strings.Join(r.Detached, " and "))
	}
	return text.String()
}

// examine finds what would go, and who and what would suffer.
func (m *machine) examine(ctx context.Context, name string, force bool) (unmountTargets, unmountResult, error) {
	ctx, cancel := context.WithTimeout(ctx, unmountLimit)
	defer cancel()
	targets, err := m.findTargets(ctx, name)
	if err != nil {
		return targets, unmountResult{}, err
	}
	result := unmountResult{Paths: pathsOf(targets.mounted), Detached: pathsOf(targets.detached), Forced: force}
	result.Holders, err = m.findHolders(ctx, result.Paths)
	if err != nil {
		return targets, result, err
	}
	affected := targets.mounted
	if force {
		affected = slices.Concat(targets.mounted, targets.detached)
	}
	aboutToGo := !force && len(result.Holders) == 0
	result.UnwrittenBytes, err = m.countUnwritten(ctx, affected, aboutToGo)
	return targets, result, err
}

func checkUnused(name string, found unmountResult) error {
	switch {
	case len(found.Holders) > 0:
		return fmt.Errorf("%s is in use by %s; stop those, or add --force to break them", name, health.Tasks(found.Holders))
	case found.UnwrittenBytes > 0:
		return fmt.Errorf("%s has %s that its servers have not taken yet; bring them back in reach, or add --force to lose that",
			name, formatSize(found.UnwrittenBytes))
	case len(found.Paths) == 0:
		return fmt.Errorf("%s has left the mount table, but a container still holds it or its unmount waits for the servers; "+
			"wait, or add --force to cut its connections", name)
	}
	return nil
}

// formatSize rounds up, so that it never makes a loss look smaller.
func formatSize(bytes uint64) string {
	const kib, mib = 1 << 10, 1 << 20
	if bytes < mib {
		return fmt.Sprintf("%d KiB", (bytes+kib-1)/kib)
	}
	return fmt.Sprintf("%d MiB", (bytes+mib-1)/mib)
}

func confirmForce(cmd *cobra.Command, name string, found unmountResult, yes bool) error {
	var question strings.Builder
	fmt.Fprintf(&question, "Data that is not yet written to %s will be lost", name)
	if found.UnwrittenBytes > 0 {
		fmt.Fprintf(&question, ": %s now", formatSize(found.UnwrittenBytes))
	}
	question.WriteString(".\n")
	if len(found.Holders)+len(found.Detached) > 0 {
		question.WriteString("This will break:\n")
	}
	for _, holder := range found.Holders {
		fmt.Fprintf(&question, "  %s\n", health.Tasks([]snapshot.Task{holder}))
	}
	for _, path := range found.Detached {
		fmt.Fprintf(&question, "  whatever still holds the mount that was at %s\n", path)
	}
	if !yes {
		question.WriteString("Go on? [y/N] ")
	}
	if _, err := fmt.Fprint(cmd.ErrOrStderr(), question.String()); err != nil || yes {
		return err
	}
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-cmd.Context().Done():
	}
	return errors.New("nothing was unmounted; --yes skips the question")
}

// unmountAll goes on after a failure, so that one stuck mount does not shield the others.
func (m *machine) unmountAll(ctx context.Context, targets unmountTargets, force bool, progress io.Writer) error {
	var errs []error
	if force {
		for _, superblock := range targets.detached {
			errs = append(errs, m.cut(ctx, superblock))
		}
	}
	for _, target := range targets.mounted {
		errs = append(errs, m.unmount(ctx, target.Path, force, progress))
	}
	return errors.Join(errs...)
}

func (m *machine) cut(ctx context.Context, superblock lustre.Mount) error {
	clients, isReal := m.options.Host.Clients.(lustre.Clients)
	if !isReal {
		return fmt.Errorf("a simulated node cannot cut what was mounted at %s", superblock.Path)
	}
	ctx, cancel := context.WithTimeout(ctx, unmountLimit)
	defer cancel()
	if err := clients.Cut(ctx, superblock.Instance); err != nil {
		return fmt.Errorf("cut the connections of what was mounted at %s: %w", superblock.Path, err)
	}
	return nil
}

// unmount tries again while it may be only the agent's probe that keeps the mount busy.
func (m *machine) unmount(ctx context.Context, path string, force bool, progress io.Writer) error {
	// A quick probe can end between the refusal and the search for it, but not every time.
	const maxUnexplained = 3
	unexplained := 0
	tellOfProbe := sync.OnceFunc(func() { _, _ = fmt.Fprintln(progress, "waiting for the agent's probe of", path, "to end") })
	for start := time.Now(); time.Since(start) < probeLimit; time.Sleep(100 * time.Millisecond) {
		callCtx, cancel := context.WithTimeout(ctx, unmountLimit)
		err := m.options.Host.Mounts.Unmount(callCtx, path, force)
		cancel()
		if err == nil {
			return nil
		}
		if !errors.Is(err, syscall.EBUSY) {
			return fmt.Errorf("unmount %s: %w", path, err)
		}
		if m.endProbes(ctx, path) {
			tellOfProbe()
			continue
		}
		unexplained++
		if unexplained == maxUnexplained {
			return fmt.Errorf("%s has a user that only the kernel sees, such as a loop device, a memory map or a mount below it; "+
				"end that, or add --force", path)
		}
	}
	return fmt.Errorf("%s is held by a call of the agent's that the kernel will not end; try again, or add --force", path)
}

// endProbes reports whether it found one.
func (m *machine) endProbes(ctx context.Context, path string) bool {
	mounts, isReal := m.options.Host.Mounts.(mount.Mounts)
	if !isReal {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, unmountLimit)
	defer cancel()
	found, _ := mounts.EndProbes(ctx, path) // After a failed search the mount still counts as busy.
	return found
}
