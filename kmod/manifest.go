package kmod

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
)

// ManifestName is the file in which a tree of a bundle lists the digests of its modules.
const ManifestName = "modules.digests.json"

const manifestFormat = 1

type manifest struct {
	Format int `json:"format"`
	// SHA256 is keyed by the path within the tree.
	SHA256 map[string]string `json:"sha256"`
}

// WriteManifest records the digests of the modules in the tree dir, which [Kernel.FindClient] then insists on.
func WriteManifest(dir string) error {
	m := manifest{Format: manifestFormat, SHA256: map[string]string{}}
	err := fs.WalkDir(os.DirFS(dir), ".", func(file string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && IsModuleFile(file) {
			m.SHA256[file], err = digestOf(filepath.Join(dir, file))
		}
		return err
	})
	if err != nil {
		return err
	}
	data, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, ManifestName), append(data, '\n'), 0o644)
}

func digestOf(file string) (string, error) {
	f, size, err := openRegular(file)
	if err != nil {
		return "", err
	}
	defer f.Close()
	if size > MaxModuleSize {
		return "", errTooLarge
	}
	h := sha256.New()
	if _, err := io.Copy(h, f); err != nil {
		return "", err
	}
	return hex.EncodeToString(h.Sum(nil)), nil
}

// checkDigests returns the digests by path. It passes a tree without a manifest, and the host's trees, which are its
// package manager's to vouch for.
func (b *Bundle) checkDigests(t *Tree) (map[string]string, error) {
	if b.host {
		return nil, nil
	}
	text, err := readWithin(t.root, t.dir, ManifestName)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var m manifest
	if err == nil {
		err = json.Unmarshal([]byte(decodeText(text)), &m)
	}
	if err == nil && m.Format != manifestFormat {
		err = fmt.Errorf("it has format %d, and this program reads format %d", m.Format, manifestFormat)
	}
	if err != nil {
		return nil, &Problem{Reason: ModuleDamaged, Message: fmt.Sprintf("%s: %v", path.Join(t.dir, ManifestName), err), Fix: "pack the bundle again", cause: err}
	}
	files := slices.Sorted(maps.Values(t.files))
	errs := make([]error, len(files))
	inParallel(len(files), func(i int) {
		where, err := t.locate(files[i])
		digest := ""
		if err == nil {
			digest, err = digestOf(where)
		}
		if want, listed := m.SHA256[files[i]]; err == nil && !listed {
			err = errors.New("not listed in " + ManifestName)
		} else if err == nil && digest != want {
			err = errors.New("its digest is not the one in " + ManifestName)
		}
		errs[i] = err
	})
	for i, err := range errs {
		if err != nil {
			return nil, damaged(path.Join(t.dir, files[i]), err)
		}
	}
	return m.SHA256, nil
}
