package pack

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lustre-agent/lustre-agent/kmod"
)

// maxEntries limits the search of one input.
const maxEntries = 500_000

func writeFile(file string, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close())
}

// filesUnder returns the files in a directory that keep says to, or the one file that input names.
func filesUnder(input string, keep func(file string, entry fs.DirEntry) bool) ([]string, error) {
	if info, err := os.Stat(input); err != nil || !info.IsDir() {
		return []string{input}, err
	}
	var files []string
	entries := 0
	err := fs.WalkDir(os.DirFS(input), ".", func(name string, entry fs.DirEntry, err error) error {
		if entries++; entries > maxEntries {
			return fmt.Errorf("more than %d files; name the directory that holds the modules", maxEntries)
		}
		if file := filepath.Join(input, name); err == nil && !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") && keep(file, entry) {
			files = append(files, file)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("search %s: %w", input, err)
	}
	return files, nil
}

// inventory holds the module files of the inputs, by the names of the files. Most of a kernel's own are never read.
type inventory struct {
	files map[string][]string
	// origins names the package that a file came from.
	origins map[string]string
}

func collect(inputs []string, scratch string) (*inventory, error) {
	inv := &inventory{files: map[string][]string{}, origins: map[string]string{}}
	for _, input := range inputs {
		files, err := filesUnder(input, func(file string, _ fs.DirEntry) bool {
			_, err := os.Stat(file) // The links in weak-updates may lead nowhere on this machine.
			return err == nil && (kmod.IsModuleFile(file) || isNamedLikeBinaryPackage(file))
		})
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			modules := []string{file}
			if IsPackage(file) {
				if modules, err = Unpack(file, filepath.Join(scratch, strconv.Itoa(len(inv.origins)))); err != nil {
					return nil, err
				}
			} else if !kmod.IsModuleFile(file) {
				return nil, fmt.Errorf("%s is neither a directory, an RPM or Debian package, nor named like a module", file)
			}
			for _, module := range modules {
				name := kmod.NameOf(module)
				inv.files[name], inv.origins[module] = append(inv.files[name], module), file
			}
		}
	}
	return inv, nil
}

// open returns the builds of a module, keyed by kernel. A file of the usual name counts before one of another.
func (inv *inventory) open(name string) (map[string]*kmod.Module, error) {
	builds := map[string]*kmod.Module{}
	for fileName := range inv.files {
		if kmod.UsualName(fileName) != name {
			continue
		}
		found, err := inv.openFilesNamed(fileName)
		if err != nil {
			return nil, err
		}
		for release, m := range found {
			if fileName == name || builds[release] == nil {
				builds[release] = m
			}
		}
	}
	return builds, nil
}

func (inv *inventory) openFilesNamed(name string) (map[string]*kmod.Module, error) {
	builds := map[string]*kmod.Module{}
	for _, file := range inv.files[name] {
		m, err := kmod.Open(file)
		if err != nil {
			return nil, errors.New(strings.Replace(err.Error(), file, inv.describe(file), 1))
		}
		m.Name = kmod.UsualName(m.Name)
		if !kmod.IsRelease(m.Kernel()) {
			return nil, fmt.Errorf("%s names %.80q as its kernel, which is no release", inv.describe(file), m.Kernel())
		}
		other := builds[m.Kernel()]
		if other == nil {
			builds[m.Kernel()] = m
		} else if other.Version != m.Version || other.SourceVersion != m.SourceVersion || other.Arch != m.Arch {
			return nil, fmt.Errorf("two builds of %s for kernel %s, in %s and %s; give one version of Lustre for each kernel",
				name, m.Kernel(), inv.origins[other.Path], inv.origins[file])
		}
	}
	return builds, nil
}

func (inv *inventory) describe(file string) string {
	if origin := inv.origins[file]; origin != file {
		return filepath.Base(file) + " in " + origin
	}
	return file
}

// clients returns, for each kernel, Lustre's modules and those that they need and that are not the kernel's own.
func (inv *inventory) clients() (map[string][]*kmod.Module, error) {
	clients := map[string][]*kmod.Module{}
	names := kmod.LustreModules()
	for i := 0; i < len(names); i++ {
		builds, err := inv.open(names[i])
		if err != nil {
			return nil, err
		}
		for release, m := range builds {
			if !kmod.IsLustre(m.Name) && (m.InTree || clients[release] == nil) {
				continue
			}
			clients[release] = append(clients[release], m)
			for _, dependency := range m.Depends {
				if !slices.Contains(names, dependency) {
					names = append(names, dependency)
				}
			}
		}
	}
	return clients, nil
}

// leftOut names the modules that were built for the same kernel as a client, and are neither part of it nor the kernel's own.
func (inv *inventory) leftOut(client []*kmod.Module) []string {
	isLeftOut := func(file string) bool {
		isPacked := func(m *kmod.Module) bool { return kmod.NameOf(m.Path) == kmod.NameOf(file) || isSameFile(m.Path, file) }
		if isKernelsOwn(file) || slices.ContainsFunc(client, isPacked) {
			return false
		}
		m, err := kmod.Open(file)
		return err != nil || m.Kernel() == client[0].Kernel()
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(inv.files)), func(name string) bool {
		return !slices.ContainsFunc(inv.files[name], isLeftOut)
	})
}

// isKernelsOwn reports whether a file is under RELEASE/kernel.
func isKernelsOwn(file string) bool {
	parts := strings.Split(file, "/")
	for i, part := range parts[1:] {
		if part == "kernel" && kmod.IsRelease(parts[i]) {
			return true
		}
	}
	return false
}

func isSameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}
