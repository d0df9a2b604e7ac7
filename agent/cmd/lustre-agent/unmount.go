package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

type unmountResult struct {
	Paths     []string        `json:"paths"`
	Holders   []snapshot.Task `json:"holders"`
	Forced    bool            `json:"forced"`
	Unmounted bool            `json:"unmounted"`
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
		result, err := m.findMounts(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		result.Forced = *force
		switch {
		case len(result.Holders) > 0 && !*force:
			err = fmt.Errorf("%s is in use by %s; stop those, or add --force to break them", args[0], health.Tasks(result.Holders))
		case *force:
			err = confirmForce(cmd, args[0], result.Holders, *yes)
		}
		for _, path := range result.Paths {
			if err == nil {
				err = m.unmount(cmd.Context(), path, *force)
			}
		}
		if result.Unmounted = err == nil; *format == outputJSON {
			return errors.Join(err, printJSON(cmd.OutOrStdout(), result))
		} else if err == nil {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), "unmounted", strings.Join(result.Paths, " and "))
		}
		return err
	}
	return cmd
}

// findMounts returns a file system's mounts and who uses them. It never waits on a server.
func (m *machine) findMounts(ctx context.Context, name string) (unmountResult, error) {
	result := unmountResult{Holders: []snapshot.Task{}}
	machine := m.options.Host
	records := m.options.Dirs.Open(machine.Facts.BootID, true).Boot.Get().Mounts
	table, err := machine.Mounts.Table()
	if err != nil {
		return result, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for _, key := range []string{name, name + "/ro"} {
		if _, presence := plan.Find(records[key], table); presence == plan.Present {
			holders, err := machine.Mounts.Holders(ctx, records[key].Path)
			if err != nil {
				return result, err
			}
			result.Paths, result.Holders = append(result.Paths, records[key].Path), append(result.Holders, holders...)
		}
	}
	if len(result.Paths) == 0 {
		return result, badInput(fmt.Errorf("no file system named %q is mounted here; the agent knows of [%s]", name, strings.Join(slices.Sorted(maps.Keys(records)), ", ")))
	}
	return result, nil
}

func confirmForce(cmd *cobra.Command, name string, holders []snapshot.Task, yes bool) error {
	var question strings.Builder
	fmt.Fprintf(&question, "Data that is not yet written to %s will be lost.\n", name)
	if len(holders) > 0 {
		question.WriteString("This will break:\n")
	}
	for _, holder := range holders {
		fmt.Fprintf(&question, "  %s\n", health.Tasks([]snapshot.Task{holder}))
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

func (m *machine) unmount(ctx context.Context, path string, force bool) error {
	ctx, cancel := context.WithTimeout(ctx, 90*time.Second)
	defer cancel()
	switch err := m.options.Host.Mounts.Unmount(ctx, path, force); {
	case errors.Is(err, syscall.EBUSY):
		return fmt.Errorf("%s is in use, perhaps only by the agent's probe; try again, or add --force", path)
	case err != nil:
		return fmt.Errorf("unmount %s: %w", path, err)
	}
	return nil
}
