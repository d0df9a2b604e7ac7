package pack

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/lustre-agent/lustre-agent/kmod"
)

// Sign signs the given modules, and those in the given directories, in place, and returns their files.
// In a directory it leaves alone the modules that the kernel's maker signed, and symbolic links.
// It replaces no file until all are signed, and keeps a bundle's digests true.
func Sign(paths []string, signer *kmod.Signer) ([]string, error) {
	var files []string
	for _, path := range paths {
		found, err := filesUnder(path, func(file string, entry fs.DirEntry) bool {
			if !entry.Type().IsRegular() || !kmod.IsModuleFile(file) {
				return false
			}
			m, err := kmod.Open(file) // A damaged one is reported below.
			return err != nil || !m.InTree || !m.Signed
		})
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, fmt.Errorf("%s holds no module to sign", path)
		}
		for _, file := range found {
			if file, err = filepath.EvalSymlinks(file); err != nil {
				return nil, err
			}
			files = append(files, file)
		}
	}
	slices.Sort(files)
	files = slices.Compact(files)

	var copies []string
	defer func() {
		for _, signed := range copies {
			_ = os.Remove(signed) // It is gone if it took the module's place.
		}
	}()
	for _, file := range files {
		signed, err := signedCopy(file, signer)
		if err != nil {
			return nil, err
		}
		copies = append(copies, signed)
	}
	trees := map[string]bool{}
	for i, file := range files {
		if err := os.Rename(copies[i], file); err != nil {
			return nil, err
		}
		if tree := packedTreeOf(file); tree != "" {
			trees[tree] = true
		}
	}
	for tree := range trees {
		if err := kmod.WriteManifest(tree); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func signedCopy(file string, signer *kmod.Signer) (string, error) {
	if _, err := kmod.Open(file); err != nil { // This also bounds the size.
		return "", err
	}
	info, err := os.Stat(file)
	if err != nil {
		return "", err
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	if data, err = signer.Sign(data); err != nil {
		return "", fmt.Errorf("sign %s: %w", file, err)
	}
	f, err := os.CreateTemp(filepath.Dir(file), ".sign-")
	if err != nil {
		return "", err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Chmod(info.Mode().Perm()), f.Close()); err != nil {
		return "", errors.Join(err, os.Remove(f.Name()))
	}
	return f.Name(), nil
}

// packedTreeOf returns the directory above file that has a list of digests, or "".
func packedTreeOf(file string) string {
	dir, err := filepath.Abs(file)
	for err == nil && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		if _, err := os.Stat(filepath.Join(dir, kmod.ManifestName)); err == nil {
			return dir
		}
	}
	return ""
}
