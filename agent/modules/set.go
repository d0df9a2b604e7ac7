package modules

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"slices"

	"github.com/lustre-agent/lustre-agent/kmod"
)

// moduleSet is the little that is worth keeping of a checked set of modules.
type moduleSet struct {
	Kernel  string `json:"kernel"`
	Origin  string `json:"origin"`
	Version string `json:"version"`
	// Files are in the order of loading.
	Files []file `json:"files"`
	// Ignored are the parameters, as "module.name", that are set but that the modules lack.
	Ignored []string `json:"ignored,omitempty"`

	driverFaults map[string]string
}

type file struct {
	Name string `json:"name"`
	// Path is as this process sees it.
	Path          string `json:"path"`
	Version       string `json:"version,omitempty"`
	SourceVersion string `json:"srcversion,omitempty"`
	// Stamp changes when the file does.
	Stamp    string        `json:"stamp"`
	Layer    Layer         `json:"layer"`
	Depends  []string      `json:"depends,omitempty"`
	After    []string      `json:"after,omitempty"`
	Optional bool          `json:"optional,omitempty"`
	Settings kmod.Settings `json:"settings,omitempty"`
}

func newSet(release, origin string, client *kmod.Client) *moduleSet {
	set := &moduleSet{Kernel: release, Origin: origin, Version: client.Version, Ignored: client.UnknownParameters, driverFaults: map[string]string{}}
	for layer, steps := range []kmod.Set{Network: client.Network, Client: client.FileSystem} {
		for _, s := range steps {
			set.Files = append(set.Files, file{
				Name: s.Name, Path: s.Path, Version: s.Version, SourceVersion: s.SourceVersion, Stamp: stampOf(s.Path),
				Layer: Layer(layer), Depends: s.Depends, After: s.After, Optional: s.Optional, Settings: s.Settings,
			})
		}
	}
	for driver, problem := range client.DriverProblems {
		set.driverFaults[driver] = problem.Error()
	}
	return set
}

// stampOf is empty for a file that is not there.
func stampOf(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Size(), "@", info.ModTime().UnixNano())
}

func (s *moduleSet) find(name string) *file {
	if i := slices.IndexFunc(s.Files, func(f file) bool { return f.Name == name }); i >= 0 {
		return &s.Files[i]
	}
	return nil
}

// fingerprint changes with anything that could change whether the set loads.
func (s *moduleSet) fingerprint() string {
	h := sha256.New()
	for _, f := range s.Files {
		fmt.Fprintln(h, f.Path, f.Stamp, f.SourceVersion, f.Settings)
	}
	return hex.EncodeToString(h.Sum(nil)[:12])
}

func (f *file) is(module kmod.Loaded) bool {
	return f.Version == module.Version && f.SourceVersion == module.SourceVersion
}

// differing returns the loaded modules that are not the set's.
func (s *moduleSet) differing(loaded map[string]kmod.Loaded) (names []string) {
	for _, f := range s.Files {
		if module, ok := loaded[f.Name]; ok && !f.is(module) {
			names = append(names, f.Name)
		}
	}
	return names
}

// missing returns the files of a layer, and of the one below, that are not in the kernel.
func (s *moduleSet) missing(hostRoot string, layer Layer) []file {
	return slices.DeleteFunc(slices.Clone(s.Files), func(f file) bool { return f.Layer > layer || kmod.IsLoaded(hostRoot, f.Name) })
}
