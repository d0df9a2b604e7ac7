package oci

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lustre-agent/lustre-agent/kmod"
)

const tree = "opt/lib/modules/6.1.0/"

// layer makes an archive of empty files, but for a symbolic link like "link -> target" and a hard one like "link = target".
func layer(names ...string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range names {
		header := &tar.Header{Name: name, Typeflag: tar.TypeReg}
		if link, target, ok := strings.Cut(name, " -> "); ok {
			header = &tar.Header{Name: link, Linkname: target, Typeflag: tar.TypeSymlink}
		}
		if link, target, ok := strings.Cut(name, " = "); ok {
			header = &tar.Header{Name: link, Linkname: target, Typeflag: tar.TypeLink}
		}
		_ = w.WriteHeader(header)
	}
	_ = w.Close()
	return out.Bytes()
}

// unpackLayers returns every file that appears in or beside the directory that it unpacks into.
func unpackLayers(t *testing.T, layers ...[]byte) (files []string, err error) {
	parent := t.TempDir()
	u := newUnpacker(filepath.Join(parent, "in"), isBundleModule)
	for _, l := range layers {
		if err == nil {
			err = u.addArchive(bytes.NewReader(l))
		}
	}
	_ = fs.WalkDir(os.DirFS(parent), ".", func(file string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			if !entry.Type().IsRegular() || !strings.HasPrefix(file, "in/") || !kmod.IsModuleFile(file) {
				t.Errorf("unpacked %s (%v)", file, entry.Type())
			}
			files = append(files, strings.TrimPrefix(file, "in/"+tree))
		}
		return nil
	})
	return files, err
}

func TestUnpack(t *testing.T) {
	for _, tt := range []struct {
		name   string
		layers [][]byte
		want   []string
	}{
		{"only modules", [][]byte{layer("bin/sh", "./"+tree+"a.ko", "/"+tree+"b.ko.xz", tree+"modules.dep", "tmp/c.ko")}, []string{"a.ko", "b.ko.xz"}},
		{"links lead nowhere", [][]byte{layer(tree+"host -> ../../../../..", tree+"host/a.ko", tree+"b.ko -> /etc/passwd")}, []string{"host/a.ko"}},
		{"a later layer deletes", [][]byte{layer(tree+"a.ko", tree+"d/b.ko", tree+"dd/c.ko"), layer(tree+".wh.a.ko", tree+".wh.d")}, []string{"dd/c.ko"}},
		{"a hard link", [][]byte{layer(tree+"a.ko", tree+"b.ko = ./"+tree+"a.ko"), layer(tree + ".wh.a.ko")}, []string{"b.ko"}},
		{"a hard link leads only to a module", [][]byte{layer("etc/passwd", tree+"a.ko = etc/passwd", tree+"b.ko = ../../etc/passwd")}, nil},
		{"a file replaces a directory", [][]byte{layer(tree+"a.ko", tree+"d/b.ko"), layer(tree + "d")}, []string{"a.ko"}},
		{"so does a link", [][]byte{layer(tree+"a.ko", tree+"d/b.ko"), layer(tree + "d -> e")}, []string{"a.ko"}},
		{"so does a module", [][]byte{layer(tree + "a.ko/d/b.ko"), layer(tree + "a.ko")}, []string{"a.ko"}},
		{"an opaque directory keeps its own layer", [][]byte{layer(tree + "a.ko"), layer(tree+"b.ko", tree+".wh..wh..opq")}, []string{"b.ko"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			if got, err := unpackLayers(t, tt.layers...); err != nil || !slices.Equal(got, tt.want) {
				t.Errorf("got %v, %v; want %v", got, err, tt.want)
			}
		})
	}
}

func TestUnpackRefuses(t *testing.T) {
	var huge bytes.Buffer
	_ = tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: tree + "a.ko", Size: 1 << 40})
	for want, data := range map[string][]byte{
		"leads out": layer(tree + "../../../../../a.ko"), "limit of 256 MiB": huge.Bytes(), "EOF": layer(tree + "a.ko")[:300],
	} {
		if files, err := unpackLayers(t, data); err == nil || !strings.Contains(err.Error(), want) || len(files) > 0 {
			t.Errorf("got %v, %v; want %q", files, err, want)
		}
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(layer(tree+"a.ko", tree+"l -> ..", tree+"l/b.ko", tree+".wh.a.ko"))
	f.Fuzz(func(t *testing.T, data []byte) { _, _ = unpackLayers(t, data, data) })
}
