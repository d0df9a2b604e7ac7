package pack

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lustre-agent/lustre-agent/kmod"
	"github.com/lustre-agent/lustre-agent/kmod/internal/rpm"
)

// Limits on one input.
const (
	maxEntries      = 500_000
	maxUnpackedSize = 2 << 30
	maxUnpacked     = 20_000
)

// IsRPM reports whether a file starts as an RPM package does, or is named like one.
func IsRPM(file string) bool {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return false
	}
	f, err := os.Open(file)
	if err != nil {
		return false
	}
	defer f.Close()
	magic := make([]byte, len(rpm.Magic))
	_, _ = io.ReadFull(f, magic) // A short file does not match.
	return string(magic) == rpm.Magic || strings.HasSuffix(file, ".rpm")
}

// Unpack writes the modules of an RPM package under dir, at their paths in the package, and returns those files.
// After an error dir may hold a part: discard it.
func Unpack(file, dir string) (modules []string, err error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var total int64
	err = rpm.Walk(f, func(name string, size int64, content io.Reader) error {
		name = path.Clean(strings.TrimLeft(name, "/"))
		switch total += size; {
		case !kmod.IsModuleFile(name):
			total -= size
			return nil
		case !filepath.IsLocal(name):
			return fmt.Errorf("the path %.200q leads out of the package", name)
		case size > kmod.MaxModuleSize || total > maxUnpackedSize || len(modules) >= maxUnpacked:
			return fmt.Errorf("%.200q passes the limit of %d MiB a module, or of %d GiB or %d modules a package", name, kmod.MaxModuleSize>>20, maxUnpackedSize>>30, maxUnpacked)
		}
		modules = append(modules, filepath.Join(dir, name))
		return writeFile(filepath.Join(dir, name), content)
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return modules, nil
}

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

// inventory holds the module files of the inputs by name. Only those that a client needs are ever read.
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
			return err == nil && (kmod.IsModuleFile(file) || strings.HasSuffix(file, ".rpm") && !strings.HasSuffix(file, "src.rpm"))
		})
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			modules := []string{file}
			if IsRPM(file) {
				if modules, err = Unpack(file, filepath.Join(scratch, strconv.Itoa(len(inv.origins)))); err != nil {
					return nil, err
				}
			} else if !kmod.IsModuleFile(file) {
				return nil, fmt.Errorf("%s is neither a directory, an RPM package nor named like a module", file)
			}
			for _, module := range modules {
				name := kmod.NameOf(module)
				inv.files[name], inv.origins[module] = append(inv.files[name], module), file
			}
		}
	}
	return inv, nil
}

// open returns the builds of a module, keyed by kernel.
func (inv *inventory) open(name string) (map[string]*kmod.Module, error) {
	builds := map[string]*kmod.Module{}
	for _, file := range inv.files[name] {
		m, err := kmod.Open(file)
		if err != nil {
			return nil, errors.New(strings.Replace(err.Error(), file, inv.describe(file), 1))
		}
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
