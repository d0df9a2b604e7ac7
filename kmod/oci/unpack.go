package oci

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/lustre-agent/lustre-agent/kmod"
	"github.com/lustre-agent/lustre-agent/kmod/internal/decompress"
)

// Limits on one image.
const (
	maxLayers = 128
	// maxLayerSize bounds a layer, packed or not, whatever it holds.
	maxLayerSize = 4 << 30
	// maxUnpackedSize and maxFiles bound what reaches the disk.
	maxUnpackedSize = 2 << 30
	maxFiles        = 10_000
	maxPathSize     = 1024
)

// unpack writes an image's modules, and nothing else, under dir.
func unpack(image v1.Image, dir string) error {
	u := newUnpacker(dir, isBundleModule)
	if err := u.addImage(image); err != nil {
		return err
	}
	return u.finish()
}

func isBundleModule(file string) bool { return treeOf(file) != "" && kmod.IsModuleFile(file) }

func newUnpacker(dir string, wanted func(file string) bool) *unpacker {
	return &unpacker{dir: dir, wanted: wanted, layerOf: map[string]int{}}
}

func (u *unpacker) addImage(image v1.Image) error {
	layers, err := image.Layers()
	if err != nil {
		return err
	}
	if len(layers) > maxLayers {
		return fmt.Errorf("the image has %d layers, and the limit is %d", len(layers), maxLayers)
	}
	if err := os.MkdirAll(u.dir, 0o755); err != nil {
		return err
	}
	for i, layer := range layers {
		if err := u.addLayer(layer); err != nil {
			return fmt.Errorf("layer %d of the image: %w", i+1, err)
		}
	}
	return nil
}

// unpacker makes only directories and regular files, so no entry can lead a later one out of dir.
type unpacker struct {
	dir     string
	wanted  func(file string) bool
	written int64
	files   int
	layer   int
	// layerOf says which layer each unpacked file came from, counting from 1.
	layerOf map[string]int
}

func (u *unpacker) addLayer(layer v1.Layer) error {
	if size, err := layer.Size(); err != nil {
		return err
	} else if size > maxLayerSize {
		return fmt.Errorf("larger than the limit of %d GiB", maxLayerSize>>30)
	}
	blob, err := layer.Compressed()
	if err != nil {
		return err
	}
	defer blob.Close()
	if err := u.addArchive(blob); err != nil {
		return err
	}
	// The layer's digest is checked when its last byte is read.
	_, err = io.Copy(io.Discard, blob)
	return err
}

func (u *unpacker) addArchive(blob io.Reader) error {
	u.layer++
	plain, err := decompress.NewReader(blob, maxLayerSize)
	if err != nil {
		return err
	}
	defer plain.Close()
	archive := tar.NewReader(plain)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, plain)
			return err
		} else if err != nil {
			return err
		}
		if err := u.addEntry(header, archive); err != nil {
			return fmt.Errorf("%.200q: %w", header.Name, err)
		}
	}
}

func (u *unpacker) addEntry(header *tar.Header, content io.Reader) error {
	file := relative(header.Name)
	if !filepath.IsLocal(file) || len(file) > maxPathSize {
		return errors.New("the path leads out of the image, or is too long")
	}
	parent, base := path.Split(file)
	switch hidden, whiteout := strings.CutPrefix(base, ".wh."); {
	case base == ".wh..wh..opq":
		return u.hide(path.Clean(parent))
	case whiteout:
		return u.hide(parent + hidden)
	case header.Typeflag == tar.TypeDir && u.layerOf[file] == 0:
		return nil
	}
	// An entry replaces whatever was at its path, unless both are directories.
	if err := u.hide(file); err != nil {
		return err
	}
	switch original := relative(header.Linkname); {
	case !u.wanted(file):
	case header.Typeflag == tar.TypeReg:
		return u.write(file, header.Size, content)
	case header.Typeflag == tar.TypeLink && u.layerOf[original] != 0 && original != file:
		return u.copy(original, file)
	}
	return nil
}

func relative(name string) string { return path.Clean(strings.TrimLeft(name, "/")) }

// treeOf returns the directory of one kernel's modules that file lies in, or "".
func treeOf(file string) string {
	for _, parent := range []string{kmod.BundleTrees + "/", "lib/modules/", "usr/lib/modules/"} {
		if rest, ok := strings.CutPrefix(file, parent); ok {
			if release, _, nested := strings.Cut(rest, "/"); nested && kmod.IsRelease(release) {
				return parent + release
			}
		}
	}
	return ""
}

// hide removes what earlier layers put at or under a path.
func (u *unpacker) hide(top string) error {
	if _, err := os.Lstat(filepath.Join(u.dir, top)); err != nil {
		return nil // Nothing was unpacked there.
	}
	for file, layer := range u.layerOf {
		if layer == u.layer || top != "." && !strings.HasPrefix(file+"/", top+"/") {
			continue
		}
		delete(u.layerOf, file)
		if err := os.Remove(filepath.Join(u.dir, file)); err != nil {
			return err
		}
		// Directories that are now empty go too, since a file may take their place.
		for dir := path.Dir(file); dir != "." && os.Remove(filepath.Join(u.dir, dir)) == nil; {
			dir = path.Dir(dir)
		}
	}
	return nil
}

// copy stands for a hard link. A real one would let a later layer change both files.
func (u *unpacker) copy(original, file string) error {
	f, err := os.Open(filepath.Join(u.dir, original))
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return u.write(file, info.Size(), f)
}

func (u *unpacker) write(file string, size int64, content io.Reader) error {
	if size > kmod.MaxModuleSize {
		return fmt.Errorf("larger than the limit of %d MiB", kmod.MaxModuleSize>>20)
	}
	u.written += size
	if u.files++; u.written > maxUnpackedSize || u.files > maxFiles {
		return fmt.Errorf("the modules pass the limit of %d files or %d GiB; make one image for each kernel", maxFiles, maxUnpackedSize>>30)
	}
	target := filepath.Join(u.dir, file)
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	f, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return err
	}
	u.layerOf[file] = u.layer
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close())
}

// finish lists the digests of each tree afresh. The registry's digests have vouched for the files until now,
// and a later layer, such as KMM's signing step, may have rightly changed what an earlier list describes.
func (u *unpacker) finish() error {
	trees := map[string]bool{}
	for file := range u.layerOf {
		trees[treeOf(file)] = true
	}
	if len(trees) == 0 {
		return absence("the image has no modules under /opt/lib/modules/RELEASE")
	}
	for tree := range trees {
		if err := kmod.WriteManifest(filepath.Join(u.dir, tree)); err != nil {
			return err
		}
	}
	return nil
}
