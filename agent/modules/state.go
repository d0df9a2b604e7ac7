package modules

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lustre-agent/lustre-agent/agent/internal/modset"
	"github.com/lustre-agent/lustre-agent/agent/jsonfile"
	"github.com/lustre-agent/lustre-agent/kmod"
)

const (
	stateFile   = "state.json"
	stateFormat = 1
)

// state is what the manager remembers of this boot across its own restarts.
type state struct {
	Format int `json:"format"`
	// Boot is the boot that Current and Failures belong to.
	Boot string `json:"boot"`
	// Current has the files that the agent loaded, with the settings that it gave them.
	Current *modset.Set `json:"current,omitempty"`
	// Failures are keyed by the fingerprint of a set.
	Failures map[string]modset.Refusal `json:"failures,omitempty"`
	// Good is the set that the first release goes back to. GoodIsKept means that it only describes one of the kept sets.
	Good       *modset.Set `json:"good,omitempty"`
	GoodIsKept bool        `json:"goodIsKept,omitempty"`
}

// readRecords reads them once.
func (m *Manager) readRecords() {
	if m.state == nil {
		m.state = m.readState()
		m.kept = m.readKept()
		m.trials.read(m.state.Boot, m.now())
	}
}

func (m *Manager) readState() *state {
	s := &state{}
	if err := readJSON(filepath.Join(m.dir, stateFile), s); err != nil || s.Format != stateFormat {
		if !errors.Is(err, fs.ErrNotExist) {
			m.Log.Warn("ignoring the record of loaded modules", "format", s.Format, "error", err)
		}
		s = &state{Format: stateFormat}
	}
	id, _ := os.ReadFile(filepath.Join(m.HostRoot, "proc/sys/kernel/random/boot_id")) // Without it all boots look alike.
	if boot := strings.TrimSpace(string(id)); boot != s.Boot {
		s.Boot, s.Current, s.Failures = boot, nil, nil
	}
	if s.Failures == nil {
		s.Failures = map[string]modset.Refusal{}
	}
	return s
}

func (m *Manager) saveState() {
	if err := jsonfile.Write(filepath.Join(m.dir, stateFile), m.state); err != nil {
		m.Log.Warn("cannot record the loaded modules", "error", err)
	}
}

func readJSON[T any](path string, value *T) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}

// loadedAs returns the file that the agent loaded a module from, or nil if someone else loaded it.
func (s *state) loadedAs(module kmod.Loaded) *modset.File {
	if s.Current == nil {
		return nil
	}
	if f := s.Current.Find(module.Name); f != nil && f.Is(module) {
		return f
	}
	return nil
}

// aboutToLoad adds files to the record, and drops those that have left the kernel.
func (s *state) aboutToLoad(set *modset.Set, files []modset.File, hostRoot string) {
	current := &modset.Set{Kernel: set.Kernel, Origin: set.Origin, Version: set.Version, Ignored: set.Ignored}
	if s.Current != nil {
		current.Files = slices.DeleteFunc(slices.Clone(s.Current.Files), func(f modset.File) bool { return !kmod.IsLoaded(hostRoot, f.Name) })
	}
	current.Files = append(current.Files, files...)
	s.Current = current
}

// forgetLoaded keeps the record from claiming modules that someone else may load later.
func (m *Manager) forgetLoaded(names []string) {
	if current := m.state.Current; current != nil && len(names) > 0 {
		current.Files = slices.DeleteFunc(current.Files, func(f modset.File) bool { return slices.Contains(names, f.Name) })
		m.saveState()
	}
}
