package modules

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/lustre-agent/lustre-agent/agent/jsonfile"
	"github.com/lustre-agent/lustre-agent/kmod"
)

const (
	keptFile   = "kept.json"
	keptFormat = 1
	// keptKernels leaves room for the running kernel, and the two that a boot loader usually offers beside it.
	keptKernels = 3
)

// keptSet is a set on which a mount was healthy. The store has a copy of its files.
type keptSet struct {
	ID      string `json:"id"`
	Digest  string `json:"digest"`
	Kernel  string `json:"kernel"`
	Origin  string `json:"origin"`
	Version string `json:"version"`
	// Settings are the parameters that it worked with, by module.
	Settings map[string]kmod.Settings `json:"settings"`
	// Seasoned means that it has once lasted through its probation.
	Seasoned bool `json:"seasoned,omitempty"`
}

// keptSets is the record of the sets to go back to.
type keptSets struct {
	Format int `json:"format"`
	// Sets has the one that worked last first.
	Sets []keptSet `json:"sets"`
}

func (m *Manager) readKept() keptSets {
	var kept keptSets
	if err := readJSON(filepath.Join(m.dir, keptFile), &kept); err != nil || kept.Format != keptFormat {
		if !errors.Is(err, fs.ErrNotExist) {
			m.Log.Warn("ignoring the record of the modules that worked", "format", kept.Format, "error", err)
		}
		return keptSets{Format: keptFormat}
	}
	return kept
}

func (m *Manager) saveKept(kept keptSets) error {
	if err := jsonfile.WriteSynced(filepath.Join(m.dir, keptFile), kept); err != nil {
		return err
	}
	m.kept = kept
	return nil
}

// find returns the zero set if there is none with the ID.
func (k keptSets) find(id string) keptSet {
	if i := slices.IndexFunc(k.Sets, func(s keptSet) bool { return s.ID == id }); i >= 0 {
		return k.Sets[i]
	}
	return keptSet{}
}

// inOrderFor puts a kernel's own sets first. Another kernel's can serve only if it is proved to fit.
func (k keptSets) inOrderFor(release string) []keptSet {
	return slices.SortedStableFunc(slices.Values(k.Sets), trueFirst(func(s keptSet) bool { return s.Kernel == release }))
}

func trueFirst(holds func(keptSet) bool) func(a, b keptSet) int {
	rank := map[bool]int{true: 0, false: 1}
	return func(a, b keptSet) int { return cmp.Compare(rank[holds(a)], rank[holds(b)]) }
}

// with puts a set first, and keeps one before it for its kernel, since the new one may yet crash.
// That is a seasoned one if there is any, so that a run of bad sets cannot push out the last good one.
func (k keptSets) with(set keptSet) keptSets {
	set.Seasoned = set.Seasoned || k.find(set.ID).Seasoned
	var before, otherKernels []keptSet
	kernels := []string{set.Kernel}
	for _, s := range k.Sets {
		if len(kernels) < keptKernels && !slices.Contains(kernels, s.Kernel) {
			kernels = append(kernels, s.Kernel)
		}
		switch {
		case s.ID == set.ID:
		case s.Kernel == set.Kernel:
			before = append(before, s)
		case slices.Contains(kernels, s.Kernel):
			otherKernels = append(otherKernels, s)
		}
	}
	slices.SortStableFunc(before, trueFirst(func(s keptSet) bool { return s.Seasoned }))
	k.Sets = slices.Concat([]keptSet{set}, before[:min(1, len(before))], otherKernels)
	return k
}
