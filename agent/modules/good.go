package modules

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/lustre-agent/lustre-agent/kmod"
)

// keepDelay keeps the copying of a new good set out of the way of the first mounts.
const keepDelay = 30 * time.Second

// rememberGood notes the set that is loaded in full as the one to go back to, and in time copies it:
// an upgrade may overwrite the very files that it came from.
func (p *pass) rememberGood() {
	s := p.state
	if len(p.result.Loaded) > 0 {
		if set, problem := p.choose(p.loaded); problem == nil {
			good := *set
			good.Files = slices.DeleteFunc(slices.Clone(set.Files), func(f file) bool { return !kmod.IsLoaded(p.HostRoot, f.Name) })
			for i, f := range good.Files {
				if used := s.Current.find(f.Name); used != nil {
					good.Files[i].Settings = used.Settings
				}
			}
			s.Good, s.goodSince = &good, p.now()
			p.saveState()
		}
	}
	if p.now().Sub(s.goodSince) >= keepDelay {
		p.keepGood()
	}
}

func (m *Manager) keptPath(f file) string {
	return filepath.Join(m.dir, "good", f.Name+"-"+f.SourceVersion+"-"+f.Stamp+".ko")
}

// keepGood copies the good set's files that are still as they were, and removes older copies.
func (m *Manager) keepGood() {
	good := m.state.Good
	if good == nil || m.state.keptFor == good {
		return
	}
	m.state.keptFor = good
	var wanted []string
	for _, f := range good.Files {
		kept := m.keptPath(f)
		wanted = append(wanted, kept)
		if stampOf(kept) == "" && stampOf(f.Path) == f.Stamp {
			if err := copyFile(f.Path, kept); err != nil {
				m.Log.Warn("cannot keep a copy of the modules to go back to", "error", err)
				return
			}
			labelAhead(m.HostRoot, kept)
		}
	}
	present, _ := os.ReadDir(filepath.Join(m.dir, "good")) // If it cannot be read there is nothing to remove.
	for _, entry := range present {
		if path := filepath.Join(m.dir, "good", entry.Name()); !slices.Contains(wanted, path) {
			_ = os.Remove(path) // The next copy tries again.
		}
	}
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	target, err := os.Create(to + ".new")
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	if err := errors.Join(err, target.Sync(), target.Close()); err != nil {
		return errors.Join(err, os.Remove(target.Name()))
	}
	return os.Rename(target.Name(), to)
}

// lastGood returns the last set that loaded into this kernel, if all of its files can still be had.
func (p *pass) lastGood() *moduleSet {
	good := p.state.Good
	if good == nil || good.Kernel != p.survey.release {
		return nil
	}
	// What forbids the wanted set forbids the old one too.
	for _, o := range p.survey.offers {
		if o.problem != nil && o.problem.Reason == kmod.ModuleLoadingDisabled && !kmod.ReadPolicy(p.HostRoot).Lockdown {
			return nil
		}
	}
	set := *good
	set.Files = slices.Clone(good.Files)
	for i, f := range set.Files {
		if stampOf(f.Path) == f.Stamp {
			continue
		}
		if set.Files[i].Path = p.keptPath(f); stampOf(set.Files[i].Path) == "" {
			return nil
		}
	}
	return &set
}
