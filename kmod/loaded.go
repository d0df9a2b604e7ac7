package kmod

import (
	"os"
	"path/filepath"
	"strings"
)

// Loaded is a module in the running kernel.
type Loaded struct {
	Name          string
	Version       string
	SourceVersion string
	// BuildID is empty if the module has none.
	BuildID string
}

// IsLoaded reports whether a module has finished loading, or is built in and shows in sysfs.
func IsLoaded(root, name string) bool {
	dir := filepath.Join("/", root, sysfsDir(root, name))
	state, err := os.ReadFile(filepath.Join(dir, "initstate"))
	if err == nil {
		return strings.TrimSpace(string(state)) == "live"
	}
	// A module that is coming or going has a directory without initstate for a moment too, but with holders.
	if _, err := os.Stat(filepath.Join(dir, "version")); err != nil {
		return false
	}
	_, err = os.Stat(filepath.Join(dir, "holders"))
	return err != nil
}

// ReadLoaded describes a module that is loaded.
func ReadLoaded(root, name string) Loaded {
	dir := sysfsDir(root, name)
	note, _ := os.ReadFile(filepath.Join("/", root, dir, "notes", buildIDSection))
	return Loaded{
		Name:          canonical(name),
		Version:       kernelValue(root, dir, "version"),
		SourceVersion: kernelValue(root, dir, "srcversion"),
		BuildID:       parseBuildID(note),
	}
}

// sysfsDir is relative to root.
func sysfsDir(root, name string) string { return "sys/module/" + loadedName(root, name) }

// isLoadedFromElsewhere reports whether the kernel runs another build of a module than m, which is nil if no file is known.
func isLoadedFromElsewhere(root, name string, m *Module) bool {
	if !IsLoaded(root, name) {
		return false
	}
	outOfTree := strings.Contains(kernelValue(root, sysfsDir(root, name), "taint"), "O")
	return m == nil || m.InTree && outOfTree || m.SourceVersion != ReadLoaded(root, name).SourceVersion
}

// Holders returns the loaded modules that use a module.
func Holders(root, name string) []string {
	entries, _ := os.ReadDir(filepath.Join("/", root, sysfsDir(root, name), "holders")) // None if it is not loaded.
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = UsualName(entry.Name())
	}
	return names
}

// ReadParameter returns the value of a loaded module's parameter, if sysfs shows it.
func ReadParameter(root, module, name string) (string, bool) {
	if !parameterName.MatchString(canonical(module)) || !parameterName.MatchString(canonical(name)) {
		return "", false
	}
	data, err := os.ReadFile(filepath.Join("/", root, sysfsDir(root, module), "parameters", canonical(name)))
	if value := strings.TrimSpace(string(data)); value != "(null)" {
		return value, err == nil
	}
	return "", true
}
