package modules

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/internal/modset"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/kmod"
)

// keepRetry spaces the tries to copy a set.
const keepRetry = 10 * time.Minute

// Confirm tells the manager that a mount is healthy on the modules that are loaded. If it loaded them, they become the
// set to go back to, and are copied: an upgrade may overwrite the very files that they came from.
// Calling it again costs next to nothing.
func (m *Manager) Confirm(ctx context.Context) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.surveys[mode{acting: true}]
	if s == nil || m.state.Current == nil {
		return
	}
	current := m.state.Current
	if m.keepTried == current && (m.keepFailedAt.IsZero() || m.now().Sub(m.keepFailedAt) < keepRetry) {
		return
	}
	p := m.newPass(ctx, s.wanted, Client, true)
	p.survey = s
	if !p.ours() || len(p.missing(p.required())) > 0 {
		return
	}
	m.trials.healthy(m.now())
	m.keepTried = current
	m.keepFailedAt = time.Time{}
	if err := p.keepCurrent(); err != nil {
		m.keepFailedAt = m.now()
		m.Log.Warn("cannot keep a copy of the modules to go back to", "error", err)
	}
	s.made = time.Time{} // There is a new source.
}

// GiveUp tells the manager that the wanted modules have loaded, but carry no healthy mount. For the rest of this boot
// they count as refused, so that the next load goes back. Modules that have worked here before are not given up.
func (m *Manager) GiveUp(ctx context.Context, cause string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.surveys[mode{acting: true}]
	if s == nil {
		return
	}
	p := m.newPass(ctx, s.wanted, Client, true)
	p.survey = s
	set := p.choose(nil).Set
	if set == nil || !p.ours() || p.changeTo(set) != nil || m.kept.find(set.ID()).ID != "" {
		return
	}
	_ = p.refuse(set, &kmod.Problem{Reason: kmod.Reason(snapshot.MountFailed), Message: cause, Fix: "supply other modules or parameters"})
}

// Close tells the manager that the agent is stopping in good order. Should the node then go down, that counts against no set.
func (m *Manager) Close() { m.trials.stop() }

func (p *pass) keepCurrent() error {
	current := p.state.Current
	kept := p.kept.find(current.ID())
	if kept.ID == "" || p.ask(source{modset.Kept, kept.ID}, p.running()).Set == nil {
		return p.keep(current)
	}
	if p.kept.Sets[0].ID == kept.ID {
		return nil
	}
	kept.Origin = current.Origin
	return p.recordKept(current, kept)
}

// season notes that the loaded set has lasted through its probation.
func (p *pass) season() {
	if current := p.state.Current; p.trials.acquit(p.now()) && current != nil {
		if kept := p.kept.find(current.ID()); kept.ID != "" {
			kept.Seasoned = true
			_ = p.saveKept(p.kept.with(kept)) // It would only be kept for less long.
		}
	}
}

// isCopied is false for what the host supplies to Lustre, such as sunrpc.
func isCopied(f modset.File) bool { return f.Bundled || kmod.IsLustre(f.Name) }

// keptPath is where a module lies in the copy of a set.
func keptPath(dir, release, module string) string {
	return filepath.Join(dir, kmod.BundleTrees, release, module+".ko")
}

// keep copies a set into the store, as a bundle.
func (p *pass) keep(set *modset.Set) error {
	kept := keptSet{ID: set.ID(), Kernel: set.Kernel, Origin: set.Origin, Version: set.Version, Settings: map[string]kmod.Settings{}}
	for _, f := range set.Files {
		if len(f.Settings) > 0 {
			kept.Settings[f.Name] = f.Settings
		}
	}
	fill := func(dir string) (string, error) {
		var copies []fileCopy
		for _, f := range set.Files {
			if isCopied(f) {
				copies = append(copies, newFileCopy(f, keptPath(dir, set.Kernel, f.Name)))
			}
		}
		if _, err := copyCall.do(p.ctx, p.Pool, "", copies); err != nil {
			return "", err
		}
		tree := filepath.Join(dir, kmod.BundleTrees, set.Kernel)
		if err := kmod.WriteManifest(tree); err != nil {
			return "", err
		}
		manifest, err := os.ReadFile(filepath.Join(tree, kmod.ManifestName))
		return fmt.Sprintf("sha256:%x", sha256.Sum256(append(manifest, set.Kernel...))), err
	}
	return p.store.add(fill, func(digest string) error {
		kept.Digest = digest
		return p.recordKept(set, kept)
	})
}

// recordKept also describes the copy in the way of the first release, which then finds it after a roll-back.
func (p *pass) recordKept(set *modset.Set, kept keptSet) error {
	if err := p.saveKept(p.kept.with(kept)); err != nil {
		return err
	}
	good := *set
	good.Files = slices.Clone(set.Files)
	for i, f := range good.Files {
		if isCopied(f) {
			good.Files[i].Path = keptPath(p.store.tree(kept.Digest), set.Kernel, f.Name)
			good.Files[i].Stamp = stampOf(good.Files[i].Path)
		}
	}
	p.state.Good = &good
	p.state.GoodIsKept = true
	p.saveState()
	return nil
}

// takeOverGood moves the set that the first release would go back to into the store.
func (p *pass) takeOverGood() {
	if p.state.Good == nil || p.state.GoodIsKept || p.tookOverGood {
		return
	}
	p.tookOverGood = true
	good := *p.state.Good
	good.Files = slices.Clone(good.Files)
	lustre := good.Find("lustre")
	if lustre == nil {
		return
	}
	bundleDir := filepath.Dir(lustre.Path)
	if p.store.treeOf(lustre.Path) != "" && slices.ContainsFunc(p.kept.Sets, func(s keptSet) bool { return treeName(s.Digest) == p.store.treeOf(lustre.Path) }) {
		return // It is our own description, which that release has written out again.
	}
	oldCopies := filepath.Join(p.dir, "good")
	for i, f := range good.Files {
		good.Files[i].Bundled = good.Origin != modset.HostOrigin && filepath.Dir(f.Path) == bundleDir
		copied := filepath.Join(oldCopies, f.Name+"-"+f.SourceVersion+"-"+f.Stamp+".ko")
		if stamp := stampOf(copied); stamp != "" && isCopied(good.Files[i]) {
			good.Files[i].Path = copied
			good.Files[i].Stamp = stamp
		}
	}
	if err := p.keep(&good); err != nil {
		p.Log.Warn("cannot take over the modules that worked last", "error", err)
		return
	}
	_ = os.RemoveAll(oldCopies) // They only take up room.
}
