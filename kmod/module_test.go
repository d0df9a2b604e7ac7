package kmod

import (
	"bytes"
	"debug/elf"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lustre-agent/lustre-agent/integration/standin/synth"
)

const (
	release      = "5.14.0-427.1.el9.x86_64"
	otherRelease = "5.14.0-427.2.el9.x86_64"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func sampleModule() synth.Module {
	m := synth.Client(release, "2.15.6")[3]
	m.Info = append(m.Info, "parm=credits:how many", "softdep=pre: crc32c post: a-b", "description=two\nlines")
	return m
}

func TestParse(t *testing.T) {
	source := sampleModule()
	source.Machine = elf.EM_AARCH64
	for _, format := range []string{"", "xz", "zstd", "gzip"} {
		want := &Module{
			Name: "obdclass", Version: "2.15.6", SourceVersion: source.SourceVersion, Vermagic: release + " " + synth.Options, Arch: "arm64",
			Depends: []string{"libcfs", "lnet"}, SoftDepends: SoftDepends{Pre: []string{"crc32c"}, Post: []string{"a_b"}}, Description: "two\nlines",
			Parameters:  []Parameter{{"credits", "int", "how many"}, {"label", "charp", ""}},
			Compression: format, Needs: source.Needs, Exports: source.Exports,
		}
		if got, err := Parse(must(compress(format, source.Bytes()))); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("compressed with %q:\n got %+v, %v\nwant %+v", format, got, err, want)
		}
	}
}

func TestParseKeepsAnySymbols(t *testing.T) {
	symbols := rapid.MapOfN(rapid.StringMatching(`[a-z_][a-z0-9_]{0,54}`), rapid.Uint32(), 1, 50)
	rapid.Check(t, func(t *rapid.T) {
		source := sampleModule()
		source.Needs, source.Exports = symbols.Draw(t, "needs"), symbols.Draw(t, "exports")
		got, err := Parse(source.Bytes())
		if err != nil || !maps.Equal(got.Needs, source.Needs) || !maps.Equal(got.Exports, source.Exports) {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

func TestVersionRecordsOfVaryingLength(t *testing.T) {
	table := "\x10\x00\x00\x00\x78\x56\x34\x12printk\x00\x00" + "\x0c\x00\x00\x00\x01\x00\x00\x00abc\x00" + strings.Repeat("\x00", 12)
	if got, err := parseVersions([]byte(table)); err != nil || !maps.Equal(got, Symbols{"printk": 0x12345678, "abc": 1}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	for _, format := range []string{"", "xz", "zstd", "gzip"} {
		whole := must(compress(format, sampleModule().Bytes()))
		for size := 0; size < len(whole); size += 7 {
			if _, err := Parse(whole[:size]); err == nil {
				t.Fatalf("%d of %d bytes passed, compressed with %q", size, len(whole), format)
			}
		}
	}
}

func TestOpenNamesWhatIsWrong(t *testing.T) {
	changed := func(at int, b byte) []byte { data := sampleModule().Bytes(); data[at] = b; return data }
	for _, tt := range []struct {
		name string
		data []byte
		want string
	}{
		{"empty", nil, "empty"},
		{"a web page saved in its place", []byte("<html>Not Found</html>"), "no ELF header"},
		{"32-bit", changed(elf.EI_CLASS, 1), "64-bit"},
		{"a program", changed(16, byte(elf.ET_EXEC)), "relocatable"},
		{"section table out of reach", changed(47, 0xff), "cut short"},
		{"signature longer than the file", append(sampleModule().Bytes(), "\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00\xff\xff"+signatureMarker...), "bad signature"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "lnet.ko")
			synth.WriteFile(t, path, tt.data)
			_, err := Open(path)
			wantProblem(t, err, ModuleDamaged, path, tt.want)
		})
	}
	if _, err := Open(os.DevNull); !errors.Is(err, errNotRegular) {
		t.Errorf("a device gives %v", err)
	}
}

func TestOversizedModulesAreRefusedInBoundedMemory(t *testing.T) {
	sparse, bomb := filepath.Join(t.TempDir(), "sparse.ko"), filepath.Join(t.TempDir(), "bomb.ko.zst")
	synth.WriteFile(t, sparse, sampleModule().Bytes())
	if err := os.Truncate(sparse, 1<<40); err != nil {
		t.Fatal(err)
	}
	synth.WriteFile(t, bomb, bytes.Repeat(must(compress("zstd", append([]byte(elf.ELFMAG), make([]byte, 1<<20)...))), 4096))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, path := range []string{sparse, bomb} {
		_, err := Open(path)
		wantProblem(t, err, ModuleDamaged, "limit of 256 MiB")
	}
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > MaxModuleSize+32<<20 {
		t.Errorf("refusing them took %d MiB", used>>20)
	}
}

func wantProblem(t *testing.T, err error, reason Reason, says ...string) {
	t.Helper()
	p, ok := errors.AsType[*Problem](err)
	if !ok || p.Reason != reason || p.Fix == "" || slices.ContainsFunc(says, func(part string) bool { return !strings.Contains(p.Error(), part) }) {
		t.Errorf("got %#v; want a problem of reason %s that says %q", err, reason, says)
	}
}

func FuzzParse(f *testing.F) {
	for _, format := range []string{"", "xz", "zstd", "gzip"} {
		f.Add(must(compress(format, sampleModule().Bytes())))
	}
	f.Add(must(newTestSigner(f, "ecdsa", "sha256").Sign(sampleModule().Bytes())))
	f.Fuzz(func(t *testing.T, data []byte) {
		if m, err := Parse(data); err == nil && (m.Vermagic == "" || m.Signed != (m.Signature != nil)) {
			t.Errorf("accepted %+v", m)
		}
	})
}
