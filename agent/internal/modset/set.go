// Package modset answers one question: which set of Lustre's modules would a kernel load?
//
// Each source of modules makes an [Offer], and [Choose] picks among them. It reads and changes nothing, so the same
// answer serves this boot, a pending upgrade and the next kernel.
package modset

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/lustre-agent/lustre-agent/kmod"
)

// HostOrigin is the origin of the modules that are installed on the host.
const HostOrigin = "the host"

// Layer is a part of a set.
type Layer int

// The values of [Layer], in the order of loading.
const (
	Network Layer = iota
	Client
)

// Set is what is worth keeping of a checked set of modules. It is part of the node's records.
type Set struct {
	Kernel  string `json:"kernel"`
	Origin  string `json:"origin"`
	Version string `json:"version"`
	// Files are in the order of loading.
	Files []File `json:"files"`
	// Ignored are the parameters, as "module.name", that are set but that the modules lack.
	Ignored []string `json:"ignored,omitempty"`
	// Unchecked says what only the kernel itself can decide.
	Unchecked []string `json:"unchecked,omitempty"`
	// DriverFaults says why the set lacks a wanted network driver.
	DriverFaults map[string]string `json:"driverFaults,omitempty"`
}

// File is one module of a set.
type File struct {
	Name string `json:"name"`
	// Path is as the agent sees it.
	Path          string `json:"path"`
	Version       string `json:"version,omitempty"`
	SourceVersion string `json:"srcversion,omitempty"`
	BuildID       string `json:"buildID,omitempty"`
	// SHA256 is the digest that the file had when it was checked, if its source lists digests.
	SHA256 string `json:"sha256,omitempty"`
	// Stamp is the file's size and time.
	Stamp string `json:"stamp"`
	// Bundled means that it comes from a bundle, and not from the host.
	Bundled  bool          `json:"bundled,omitempty"`
	Layer    Layer         `json:"layer"`
	Depends  []string      `json:"depends,omitempty"`
	After    []string      `json:"after,omitempty"`
	Optional bool          `json:"optional,omitempty"`
	Settings kmod.Settings `json:"settings,omitempty"`
}

// New describes a client that was found for a kernel. It leaves the files' stamps empty.
func New(release, origin string, client *kmod.Client) *Set {
	set := &Set{
		Kernel:       release,
		Origin:       origin,
		Version:      client.Version,
		Ignored:      client.UnknownParameters,
		Unchecked:    client.Unchecked,
		DriverFaults: map[string]string{},
	}
	for layer, steps := range []kmod.Set{Network: client.Network, Client: client.FileSystem} {
		for _, s := range steps {
			digest, bundled := client.Bundled[s.Name]
			set.Files = append(set.Files, File{
				Name: s.Name, Path: s.Path, Version: s.Version, SourceVersion: s.SourceVersion, BuildID: s.BuildID,
				SHA256: digest, Bundled: bundled,
				Layer: Layer(layer), Depends: s.Depends, After: s.After, Optional: s.Optional, Settings: s.Settings,
			})
		}
	}
	for driver, problem := range client.DriverProblems {
		set.DriverFaults[driver] = problem.Error()
	}
	return set
}

// Describe names a set that fits, and what could not be checked.
func (s *Set) Describe() string {
	text := fmt.Sprintf("Lustre %s, from %s", s.Version, s.Origin)
	if len(s.Unchecked) > 0 {
		text += "; not checked: " + strings.Join(s.Unchecked, "; ")
	}
	return text
}

// Find returns the named module's file, or nil.
func (s *Set) Find(name string) *File {
	if i := slices.IndexFunc(s.Files, func(f File) bool { return f.Name == name }); i >= 0 {
		return &s.Files[i]
	}
	return nil
}

// Fingerprint changes with anything that could change whether the kernel takes the set, such as a new signature.
func (s *Set) Fingerprint() string {
	h := sha256.New()
	for _, f := range s.Files {
		fmt.Fprintln(h, f.Path, f.Stamp, f.SourceVersion, f.Settings)
	}
	return hex.EncodeToString(h.Sum(nil)[:12])
}

// ID changes with anything that could change how the set runs: the kernel, Lustre's code or its parameters.
// A copy of the set has the same.
func (s *Set) ID() string {
	h := sha256.New()
	fmt.Fprintln(h, s.Kernel)
	for _, f := range slices.SortedFunc(slices.Values(s.Files), func(a, b File) int { return cmp.Compare(a.Name, b.Name) }) {
		if kmod.IsLustre(f.Name) {
			fmt.Fprintln(h, f.Name, f.SourceVersion, f.BuildID, f.Settings)
		}
	}
	return hex.EncodeToString(h.Sum(nil)[:12])
}

// Is reports whether a loaded module is of the file's build. Two builds of the same sources differ only in their build IDs.
func (f *File) Is(module kmod.Loaded) bool {
	sameBuild := f.BuildID == module.BuildID || f.BuildID == "" || module.BuildID == ""
	return sameBuild && f.Version == module.Version && f.SourceVersion == module.SourceVersion
}

// Differing returns the loaded modules that are not the set's.
func (s *Set) Differing(loaded map[string]kmod.Loaded) (names []string) {
	for _, f := range s.Files {
		if module, ok := loaded[f.Name]; ok && !f.Is(module) {
			names = append(names, f.Name)
		}
	}
	return names
}
