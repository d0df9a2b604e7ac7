package rpm

import (
	"bytes"
	"io"
	"maps"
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

func sample() []byte { return synth.RPM(map[string][]byte{"./a.ko": []byte("first"), "./b/c": nil}) }

func TestWalkReturnsWhatWasPacked(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.MapOf(rapid.StringMatching(`\./[a-z /]{1,20}`), rapid.SliceOf(rapid.Byte())).Draw(t, "files")
		if got, err := readAll(synth.RPM(want)); err != nil || !maps.EqualFunc(got, want, bytes.Equal) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func TestDamageIsRefused(t *testing.T) {
	for size := range len(sample()) {
		if _, err := readAll(sample()[:size]); err == nil {
			t.Fatalf("the first %d bytes passed", size)
		}
	}
	hugeHeader := sample()
	hugeHeader[leadSize+8] = 0xff
	for want, data := range map[string][]byte{
		"digest":     bytes.Replace(sample(), []byte("first"), []byte("First"), 1),
		"limit":      hugeHeader,
		"RPM 6":      bytes.Replace(sample(), []byte("070701"), []byte("07070X"), 1),
		"not an RPM": []byte("<html>"),
	} {
		if _, err := readAll(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

func FuzzWalk(f *testing.F) {
	f.Add(sample())
	f.Fuzz(func(t *testing.T, data []byte) {
		files, _ := readAll(data)
		for name := range files {
			if len(name) > maxNameSize+3 {
				t.Errorf("a name has %d bytes", len(name))
			}
		}
	})
}
