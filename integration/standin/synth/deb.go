package synth

import (
	"archive/tar"
	"bytes"
	"fmt"
	"maps"
	"slices"
)

// Deb returns a Debian package of the given files, uncompressed and with an empty control archive.
func Deb(files map[string][]byte) []byte {
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	// Writing to memory fails only for a name that no archive can hold, which the reader's test then shows.
	for _, name := range slices.Sorted(maps.Keys(files)) {
		_ = archive.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeReg, Size: int64(len(files[name]))})
		_, _ = archive.Write(files[name])
	}
	_ = archive.Close()

	deb := []byte("!<arch>\n")
	add := func(name string, content []byte) {
		deb = fmt.Appendf(deb, "%-16s%-12d%-6d%-6d%-8o%-10d`\n", name, 0, 0, 0, 0o100644, len(content))
		deb = pad(append(deb, content...), 2)
	}
	add("debian-binary", []byte("2.0\n"))
	add("control.tar", []byte("odd"))
	add("data.tar", data.Bytes())
	return deb
}
