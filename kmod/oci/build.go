package oci

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/lustre-agent/lustre-agent/kmod"
)

// Content is what goes into an image. The same content gives the same digest.
type Content struct {
	// Dir is a bundle in KMM's layout.
	Dir string
	// Kernels are the releases whose trees to take, one layer each.
	Kernels []string
	Arch    string
	// Base is the image to build on, or nil for none. KMM needs one that has a shell and cp.
	Base *Reference
}

// Push builds an image, sends it to a registry and returns its digest.
func (c Client) Push(ctx context.Context, content Content, ref Reference) (string, error) {
	if ref.Pinned() {
		return "", fmt.Errorf("cannot push to %s; give a tag, and pin the digest that is printed", ref)
	}
	image, digest, err := c.build(ctx, content)
	if err != nil {
		return "", err
	}
	s, err := c.newSession(ctx, ref)
	if err != nil {
		return "", err
	}
	if err := remote.Write(ref.ref, image, s.options...); err != nil {
		return "", fmt.Errorf("push %s: %w", ref, s.describe(err))
	}
	return digest, nil
}

func (c Client) build(ctx context.Context, content Content) (image v1.Image, digest string, err error) {
	if content.Base != nil {
		s, err := c.newSession(ctx, *content.Base)
		if err == nil {
			image, _, err = s.image(content.Arch)
		}
		if err != nil {
			return nil, "", fmt.Errorf("pull %s: %w", content.Base, err)
		}
	} else {
		image = mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
		config := &v1.ConfigFile{OS: "linux", Architecture: content.Arch, RootFS: v1.RootFS{Type: "layers"}}
		if image, err = mutate.ConfigFile(image, config); err != nil {
			return nil, "", err
		}
	}
	layerType := types.OCILayer
	if manifestType, err := image.MediaType(); err == nil && manifestType == types.DockerManifestSchema2 {
		layerType = types.DockerLayer // One manifest may not mix the two families.
	}
	for _, release := range content.Kernels {
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
			r, w := io.Pipe()
			go func() { w.CloseWithError(writeLayer(w, content.Dir, path.Join(kmod.BundleTrees, release))) }()
			return r, nil
		}, tarball.WithMediaType(layerType))
		if err != nil {
			return nil, "", err
		}
		history := v1.History{CreatedBy: "lustre-agent kmod pack", Comment: "modules for kernel " + release}
		if image, err = mutate.Append(image, mutate.Addendum{Layer: layer, History: history}); err != nil {
			return nil, "", err
		}
	}
	hash, err := image.Digest()
	return image, hash.String(), err
}

// writeLayer archives one tree of dir, and the directories above it, with no owner and no time.
func writeLayer(w io.Writer, dir, tree string) error {
	archive := tar.NewWriter(w)
	err := fs.WalkDir(os.DirFS(dir), ".", func(file string, entry fs.DirEntry, err error) error {
		switch inside := strings.HasPrefix(file+"/", tree+"/"); {
		case err != nil || file == ".":
			return err
		case entry.IsDir() && (inside || strings.HasPrefix(tree, file+"/")):
			return archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: file + "/", Mode: 0o755, ModTime: time.Unix(0, 0)})
		case entry.IsDir():
			return fs.SkipDir
		case !inside:
			return nil
		}
		f, err := os.Open(filepath.Join(dir, file))
		if err != nil {
			return err
		}
		defer f.Close()
		info, err := f.Stat()
		if err != nil {
			return err
		}
		return addFile(archive, file, info.Size(), f)
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

func addFile(archive *tar.Writer, name string, size int64, content io.Reader) error {
	if err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: 0o644, ModTime: time.Unix(0, 0)}); err != nil {
		return err
	}
	_, err := io.Copy(archive, content)
	return err
}
