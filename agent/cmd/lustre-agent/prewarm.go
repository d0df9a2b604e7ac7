package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/lustre-agent/lustre-agent/agent/prewarm"
)

const (
	maxPrewarmParallel = 256
	maxPrewarmPending  = 1 << 20
)

type prewarmFlags struct {
	prewarm.Options
	timeout, progress time.Duration
	output            *outputFormat
}

func newPrewarmCommand() *cobra.Command {
	var f prewarmFlags
	cmd := &cobra.Command{
		Use:   "prewarm PATH...",
		Short: "Bring released (S3-backed) files into Lustre",
		Long: "Find the released files at and below each PATH and ask the server to restore them.\n\n" +
			"It needs no privilege, only the right to read the files. It follows no symbolic link below a PATH\n" +
			"and enters no other mount. Running it again asks for nothing twice.",
		Example: "  lustre-agent prewarm --wait --timeout 2h /data/train /data/validation",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			if err := f.validate(); err != nil {
				return badInput(err)
			}
			return f.run(cmd.Context(), paths, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.Wait, "wait", false, "end only when every file is back")
	flags.BoolVar(&f.DryRun, "dry-run", false, "count the released files and restore none")
	flags.IntVar(&f.Parallel, "parallel", prewarm.DefaultParallel, "files to examine at once")
	flags.IntVar(&f.MaxPending, "max-pending", prewarm.DefaultMaxPending, "with --wait, outstanding restores at which the walk pauses")
	flags.DurationVar(&f.timeout, "timeout", 0, "give up after this long; 0 for never")
	flags.DurationVar(&f.progress, "progress", 10*time.Second, "time between progress lines on stderr; 0 for none")
	f.output = addOutputFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("wait", "dry-run")
	return cmd
}

func (f prewarmFlags) validate() error {
	switch {
	case f.Parallel < 1 || f.Parallel > maxPrewarmParallel:
		return fmt.Errorf("--parallel is %d; give 1 to %d", f.Parallel, maxPrewarmParallel)
	case f.MaxPending < 1 || f.MaxPending > maxPrewarmPending:
		return fmt.Errorf("--max-pending is %d; give 1 to %d", f.MaxPending, maxPrewarmPending)
	case f.timeout < 0 || f.progress < 0:
		return errors.New("--timeout and --progress cannot be negative")
	}
	return nil
}

func (f prewarmFlags) run(ctx context.Context, paths []string, stdout, stderr io.Writer) error {
	if f.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, f.timeout, fmt.Errorf("not done after %s", f.timeout))
		defer cancel()
	}
	f.OnFailure = func(path string, err error) { fmt.Fprintf(stderr, "%q: %v\n", path, err) }
	job := prewarm.New(f.Options)
	done := make(chan error, 1)
	go func() { done <- job.Run(ctx, paths) }()

	start, tick := time.Now(), time.Tick(f.progress)
	for {
		select {
		case <-tick:
			fmt.Fprintf(stderr, "%s: %s\n", time.Since(start).Round(time.Second), f.describe(job.Progress()))
		case err := <-done:
			if errors.As(err, new(*prewarm.PathError)) {
				return badInput(err)
			}
			if err != nil && ctx.Err() != nil {
				err = fmt.Errorf("%w; queued restores go on, and running the command again continues the work", err)
			}
			return f.report(stdout, job.Progress(), err)
		}
	}
}

func (f prewarmFlags) report(stdout io.Writer, p prewarm.Progress, err error) error {
	if err == nil && p.Failed > 0 {
		err = fmt.Errorf("%d failed; each is named above", p.Failed)
	}
	if *f.output == outputText {
		fmt.Fprintln(stdout, f.describe(p))
		return err
	}
	return errors.Join(err, printJSON(stdout, struct {
		prewarm.Progress
		Complete bool `json:"complete"`
	}{p, err == nil}))
}

func (f prewarmFlags) describe(p prewarm.Progress) string {
	line := fmt.Sprintf("%d files, %d released (%s)", p.Files, p.Released, prewarmSize(p.ReleasedBytes))
	if !f.DryRun {
		line += fmt.Sprintf(", %d queued", p.Queued)
	}
	if p.AlreadyQueued > 0 {
		line += fmt.Sprintf(", %d already queued", p.AlreadyQueued)
	}
	if f.Wait {
		line += fmt.Sprintf(", %d restored (%s)", p.Restored, prewarmSize(p.RestoredBytes))
	}
	if p.Vanished > 0 {
		line += fmt.Sprintf(", %d vanished", p.Vanished)
	}
	if p.OtherMounts > 0 {
		line += fmt.Sprintf(", %d other mounts left out", p.OtherMounts)
	}
	if p.Failed > 0 {
		line += fmt.Sprintf(", %d failed", p.Failed)
	}
	return line
}

func prewarmSize(bytes int64) string {
	size, unit := float64(bytes)/1024, 0
	for ; size >= 1024; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGTPE"[unit])
}
