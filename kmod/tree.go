package kmod

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

// maxTreeEntries is ten times a distribution's whole kernel. It stops a search that was pointed at the wrong place.
const maxTreeEntries = 100_000

// Tree is a directory of modules for one kernel, such as /lib/modules/RELEASE.
// Opening one reads no module. It is safe for concurrent use.
type Tree struct {
	root, dir string
	// files maps a module's name to its path, relative to dir unless it is absolute.
	files    map[string]string
	resolved sync.Map
	// aliases and builtin are seldom needed.
	aliases func() string
	builtin func() map[string]bool
}

// OpenTree lists the modules in dir. It follows modules.dep where there is one,
// and adds the modules that were put beside the kernel's own since depmod last ran.
func OpenTree(root, dir string) (*Tree, error) {
	t := &Tree{root: root, dir: dir, files: map[string]string{}}
	t.aliases = sync.OnceValue(func() string {
		text, _ := readWithin(root, dir, "modules.alias") // Aliases only name optional modules.
		return text
	})
	t.builtin = sync.OnceValue(func() map[string]bool {
		text, _ := readWithin(root, dir, "modules.builtin") // Only a kernel's own tree has one.
		names := map[string]bool{}
		for line := range strings.Lines(text) {
			names[NameOf(line)] = true
		}
		return names
	})
	index, err := readWithin(root, dir, "modules.dep")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for line := range strings.Lines(index) {
		if file, _, ok := strings.Cut(line, ":"); ok && IsModuleFile(file) {
			t.files[NameOf(file)] = file
		}
	}
	found, err := t.search(len(t.files) > 0)
	if err != nil {
		return nil, err
	}
	for name, file := range found {
		if listed, ok := t.files[name]; !ok || listed != file && !t.exists(listed) {
			t.files[name] = file
		}
	}
	t.linkRDMADriver()
	return t, nil
}

// search walks the tree. If it is indexed, the kernel's own thousands of files are left out.
func (t *Tree) search(indexed bool) (map[string]string, error) {
	top, err := within(t.root, t.dir)
	if err != nil {
		return nil, err
	}
	found, entries := map[string]string{}, 0
	err = fs.WalkDir(os.DirFS(top), ".", func(file string, entry fs.DirEntry, err error) error {
		if entries++; entries > maxTreeEntries {
			return fmt.Errorf("more than %d files: not a directory of modules", maxTreeEntries)
		}
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (file == "build" || file == "source" || indexed && file == "kernel"):
			return fs.SkipDir
		case entry.IsDir() || !IsModuleFile(file) || strings.HasPrefix(entry.Name(), "."):
			return nil
		}
		if other, ok := found[NameOf(file)]; !ok || precedence(file) < precedence(other) {
			found[NameOf(file)] = file
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("search %s: %w", t.dir, err)
	}
	return found, nil
}

// precedence orders two files of one name as the distributions' depmod.d does. The lower wins.
func precedence(file string) int {
	switch top, _, _ := strings.Cut(file, "/"); top {
	case "updates":
		return 0
	case "extra":
		return 1
	case "weak-updates":
		return 3
	}
	return 2
}

func (t *Tree) locate(file string) (string, error) {
	if !path.IsAbs(file) {
		file = path.Join(t.dir, file)
	}
	// Resolving costs a system call for each part of a path, so a directory is resolved only once.
	parent, base := path.Split(file)
	dir, known := t.resolved.Load(parent)
	if !known {
		resolved, err := within(t.root, parent)
		if err != nil {
			return "", err
		}
		dir, _ = t.resolved.LoadOrStore(parent, resolved)
	}
	where := filepath.Join(dir.(string), base)
	if info, err := os.Lstat(where); err == nil && info.Mode().IsRegular() {
		return where, nil
	}
	return within(t.root, file)
}

func (t *Tree) exists(file string) bool {
	where, err := t.locate(file)
	if err == nil {
		_, err = os.Stat(where)
	}
	return err == nil
}

// Names returns the names of the modules, sorted.
func (t *Tree) Names() []string { return slices.Sorted(maps.Keys(t.files)) }

// Has reports whether the tree lists a module.
func (t *Tree) Has(name string) bool { return t.files[canonical(name)] != "" }

// Open reads one module, and gives it its [UsualName]. The error is a [*Problem].
func (t *Tree) Open(name string) (*Module, error) {
	file := t.files[canonical(name)]
	if file == "" {
		return nil, &Problem{
			Reason: NoModulesForKernel, Module: name, cause: fs.ErrNotExist,
			Message: fmt.Sprintf("%s has no %s module", t.dir, name), Fix: "install the whole set of modules",
		}
	}
	where, err := t.locate(file)
	if err != nil {
		return nil, damaged(filepath.Join(t.dir, file), err)
	}
	m, err := Open(where)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, &Problem{
			Reason: NoModulesForKernel, Module: name, cause: err,
			Message: fmt.Sprintf("%s lists %s, but the file is gone", t.dir, file), Fix: "install the modules again",
		}
	case err != nil:
		return nil, AsProblem(err)
	case UsualName(m.Name) != canonical(name):
		return nil, damaged(where, fmt.Errorf("holds the module %q", m.Name))
	}
	m.Name = UsualName(m.Name)
	return m, nil
}

// Index reads every module of the tree, in parallel, and returns them sorted by name.
// It returns the readable ones even if there is an error.
func (t *Tree) Index() ([]*Module, error) {
	modules, errs := t.openAll(t.Names())
	return slices.DeleteFunc(modules, func(m *Module) bool { return m == nil }), errors.Join(errs...)
}

func (t *Tree) openAll(names []string) ([]*Module, []error) {
	modules, errs := make([]*Module, len(names)), make([]error, len(names))
	inParallel(len(names), func(i int) { modules[i], errs[i] = t.Open(names[i]) })
	return modules, errs
}

// maxReaders bounds the memory of modules that are decompressed at one time.
const maxReaders = 4

func inParallel(n int, do func(i int)) {
	var group errgroup.Group
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxReaders))
	for i := range n {
		group.Go(func() error { do(i); return nil })
	}
	_ = group.Wait() // No function returns an error.
}

// aliased returns the modules that answer to an alias, such as "crc32c".
func (t *Tree) aliased(alias string) []string {
	var names []string
	for line := range strings.Lines(t.aliases()) {
		pattern, name, ok := strings.Cut(strings.TrimPrefix(line, "alias "), " ")
		if !ok || pattern == "" || pattern[0] != alias[0] {
			continue
		}
		if matches, _ := path.Match(canonical(pattern), alias); matches {
			names = append(names, canonical(strings.TrimSpace(name)))
		}
	}
	return names
}
