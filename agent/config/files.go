package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lustre-agent/lustre-agent/agent/config/internal/input"
)

const (
	maxFiles     = 1024
	maxTotalSize = 4 * input.MaxFileSize

	// configMapData is the link that the kubelet swaps to change all of a ConfigMap's files at once.
	configMapData = "..data"
)

// A file is one input, and then what reading it gave.
type file struct {
	// name is what the user knows it by, and path is where it is read.
	name, path string
	data       []byte
	err        error
}

// listFiles expands directories. It also returns the visible names in them that it passes over.
func listFiles(paths []string) (files []file, skipped []string) {
	seen := map[string]bool{}
	for _, path := range paths {
		found := []file{{name: path, path: path}}
		if info, err := os.Stat(path); err == nil && info.IsDir() && path != input.Stdin {
			var others []string
			found, others = listDirectory(path)
			skipped = append(skipped, others...)
		}
		for _, f := range found {
			if key := filepath.Clean(f.name); !seen[key] {
				seen[key] = true
				files = append(files, f)
			}
		}
	}
	return files, skipped
}

func listDirectory(dir string) (files []file, skipped []string) {
	actual := dir
	if version, err := filepath.EvalSymlinks(filepath.Join(dir, configMapData)); err == nil {
		actual = version
	}
	entries, err := os.ReadDir(actual)
	if err != nil {
		return []file{{name: dir, err: input.Explain(err)}}, nil
	}
	for _, entry := range entries {
		f := file{name: filepath.Join(dir, entry.Name()), path: filepath.Join(actual, entry.Name())}
		switch {
		case strings.HasPrefix(entry.Name(), "."):
		case !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(f.name))):
			skipped = append(skipped, f.name)
		default:
			f.err = checkRegular(f.path)
			files = append(files, f)
		}
	}
	switch {
	case len(files) > maxFiles:
		return []file{{name: dir, err: fmt.Errorf("the directory holds more than %d files; put several resources in one", maxFiles)}}, nil
	case len(files) == 0 && (len(skipped) > 0 || !isStillVersion(dir, actual)):
		return []file{{name: dir, err: errors.New("no file directly in it ends in .yaml, .yml or .json; rename one, or empty the directory to want nothing")}}, nil
	case !isStillVersion(dir, actual):
		return []file{{name: dir, err: errors.New("the directory changed while it was read; try again")}}, nil
	}
	return files, skipped
}

// isStillVersion is false once the kubelet has swapped the link, and may be emptying the old version.
func isStillVersion(dir, version string) bool {
	now, _ := filepath.EvalSymlinks(filepath.Join(dir, configMapData))
	return version == dir || version == now
}

// checkRegular keeps a reader from waiting on a pipe or a device.
func checkRegular(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return input.Explain(err)
	}
	if !info.Mode().IsRegular() {
		return errors.New("it is not a regular file; put the resources in one")
	}
	return nil
}

func readFiles(files []file) []file {
	total := 0
	for i := range files {
		f := &files[i]
		if f.err == nil {
			f.data, f.err = input.ReadFile(f.path, input.MaxFileSize)
		}
		if total += len(f.data); total > maxTotalSize {
			return []file{{name: f.name, err: fmt.Errorf("with this one the files are larger than the limit of %d MiB in all; remove some", maxTotalSize>>20)}}
		}
	}
	return files
}
