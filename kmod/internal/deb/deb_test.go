package deb

import (
	"bytes"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lustre-agent/lustre-agent/integration/standin/synth"
)

func readAll(data []byte) (map[string][]byte, error) {
	files := map[string][]byte{}
	return files, Walk(bytes.NewReader(data), func(path string, _ int64, content io.Reader) (err error) {
		files[path], err = io.ReadAll(io.LimitReader(content, 1<<20))
		return err
	})
}

func sample() []byte { return synth.Deb(map[string][]byte{"./a.ko": []byte("first"), "./b/c": nil}) }

func TestWalkReturnsWhatWasPacked(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.MapOf(rapid.StringMatching(`\./[a-z /]{0,150}[a-z]`), rapid.SliceOf(rapid.Byte())).Draw(t, "files")
		if got, err := readAll(synth.Deb(want)); err != nil || !maps.EqualFunc(got, want, bytes.Equal) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func TestPackagesThatDpkgBuilds(t *testing.T) {
	if _, err := exec.LookPath("dpkg-deb"); err != nil {
		t.Skip("SKIPPED: there is no dpkg-deb, so no real package is read")
	}
	dir := t.TempDir()
	synth.WriteFile(t, dir+"/DEBIAN/control", "Package: lustre\nVersion: 1\nArchitecture: all\nMaintainer: test\nDescription: test\n")
	synth.WriteFile(t, dir+"/lib/a.ko", "first")
	if err := os.Symlink("a.ko", dir+"/lib/link.ko"); err != nil {
		t.Fatal(err)
	}
	for _, compression := range []string{"none", "gzip", "xz", "zstd"} {
		file := filepath.Join(t.TempDir(), "lustre.deb")
		if out, err := exec.Command("dpkg-deb", "--build", "--nocheck", "-Z"+compression, dir, file).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := readAll(data); err != nil || len(got) != 1 || string(got["./lib/a.ko"]) != "first" {
			t.Errorf("%s: got %q, %v", compression, got, err)
		}
		// The checksum of a compressed stream is at its end, after the last file.
		data[len(data)-4]++
		if _, err := readAll(data); err == nil && compression != "none" {
			t.Errorf("%s: a damaged end passed", compression)
		}
	}
}

func TestDamageIsRefused(t *testing.T) {
	for size := range len(sample()) {
		if _, err := readAll(sample()[:size]); err == nil {
			t.Fatalf("the first %d bytes passed", size)
		}
	}
	for want, data := range map[string][]byte{
		"dpkg-deb --extract":   bytes.Replace(sample(), []byte("data.tar    "), []byte("data.tar.bz2"), 1),
		"damaged":              bytes.Replace(sample(), []byte("4         `"), []byte("-4        `"), 1),
		"not a Debian package": []byte("<html>"),
	} {
		if _, err := readAll(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

func FuzzWalk(f *testing.F) {
	f.Add(sample())
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := readAll(data); err == nil && !bytes.Contains(data, []byte("data.tar")) {
			t.Error("a package without data passed")
		}
	})
}
