// Package directory decides how the directory under a mount is found and guarded, so that nothing is written there
// while the mount is missing. It is pure.
package directory

import (
	"errors"
	"fmt"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/mount"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// Phase is how far a directory has got.
type Phase uint8

// The values of [Phase].
const (
	// Unlocated is a directory whose symbolic links have not been followed, or whose last try failed.
	Unlocated Phase = iota
	Locating
	Located
	Guarding
	// Guarded is a bare directory that is ready for a mount.
	Guarded
	// Hidden is a directory that has a mount on it.
	Hidden
)

// Directory is the place that one mount is meant to have.
type Directory struct {
	Phase Phase
	// Root is the path as it was asked for, and Place where that leads.
	Root  string
	Place mount.Place
	Retry decide.Retry
}

// Input is what bears on a directory.
type Input struct {
	decide.Clock
	FileSystem string
	// Root is empty if no directory is needed.
	Root string
	// Occupied says that the mount table has an entry at the directory's place.
	Occupied bool
	// Releasing says that some directory is being given back. It may be this one or its parent, so a look now could be stale.
	Releasing bool
}

// Next moves a directory toward being guarded.
func Next(d Directory, in Input) (Directory, decide.Decision) {
	var out decide.Decision
	if d.Phase == Locating || d.Phase == Guarding {
		return d, out
	}
	if d.Root != in.Root || d.Phase == Hidden && !in.Occupied {
		d = Directory{Root: in.Root}
	}
	switch {
	case d.Root == "", d.Phase == Unlocated && in.Releasing:
	case d.Phase == Unlocated && !in.Due(d.Retry.At):
		out.WakeBy(d.Retry.At)
	case d.Phase == Unlocated:
		d.Phase = Locating
		out.Start = action.Locate{Root: d.Root}
	case in.Occupied:
		d.Phase = Hidden
		d.Retry = decide.Retry{}
	case d.Phase == Located:
		d.Phase = Guarding
		out.Start = action.Guard{FileSystem: in.FileSystem, Place: d.Place}
	}
	return d, out
}

// Apply takes in the result of the directory's action.
func Apply(d Directory, clock decide.Clock, result action.Result) Directory {
	switch result := result.(type) {
	case action.Located:
		if result.Err != nil {
			return d.failed(clock, result.Err)
		}
		d.Phase = Located
		d.Place = result.Place
	case action.Done:
		if result.Err != nil && !errors.Is(result.Err, action.ErrObserveOnly) {
			return d.failed(clock, result.Err)
		}
		d.Phase = Guarded
		d.Retry = decide.Retry{}
	}
	return d
}

func (d Directory) failed(clock decide.Clock, err error) Directory {
	fault := health.Fault(snapshot.MountPointBusy, err.Error(),
		"free the directory, or choose another mountRoot; /mnt/lustre/NAME works on every platform")
	return Directory{Root: d.Root, Retry: d.Retry.Failed(clock, decide.CalmPeriod, fault)}
}

// Claim is the place of another file system's mountRoot.
type Claim struct{ FileSystem, Path string }

// CheckRoot applies the limits on a mountRoot again, now that its links are followed.
func CheckRoot(root, path string, others []Claim) error {
	if err := v1.CheckMountRoot(path); err != nil {
		return fmt.Errorf("%s leads to %s: %w", root, path, err)
	}
	for _, other := range others {
		if v1.RootsOverlap(path, other.Path) {
			return fmt.Errorf("%s leads to %s, which overlaps %s of %s", root, path, other.Path, other.FileSystem)
		}
	}
	return nil
}
