// Package deb reads the files in a binary Debian package, in bounded memory. It does not check who made the package.
package deb

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/lustre-agent/lustre-agent/kmod/internal/decompress"
)

// Magic starts every package, which is an ar archive.
const Magic = "!<arch>\n"

const maxData = 4 << 30

// memberHeader precedes each member of an ar archive. Its fields are text, padded with blanks.
type memberHeader [60]byte

func (h memberHeader) name() string { return strings.TrimRight(string(h[:16]), " /") }

func (h memberHeader) size() (int64, error) {
	size, err := strconv.ParseUint(strings.TrimSpace(string(h[48:58])), 10, 63)
	if err != nil {
		return 0, errors.New("the package is damaged: a member has no size")
	}
	return int64(size), nil
}

// Walk calls visit for each regular file of a package, with its path as the package spells it.
// Damage may show only at the end, so keep nothing from a walk that returns an error.
func Walk(r io.Reader, visit func(path string, size int64, content io.Reader) error) error {
	err := walk(r, visit)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the package is cut short")
	}
	return err
}

func walk(r io.Reader, visit func(string, int64, io.Reader) error) error {
	stored, err := findData(r)
	if err != nil {
		return err
	}
	data, err := decompress.NewReader(stored, maxData)
	if err != nil {
		return err
	}
	defer data.Close()
	archive := tar.NewReader(data)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil && header.Typeflag == tar.TypeReg {
			err = visit(header.Name, header.Size, archive)
		}
		if err != nil {
			return err
		}
	}
	// A compressed stream's checksum is at its end.
	if _, err := io.Copy(io.Discard, data); err != nil {
		return err
	}
	if stored.N > 0 {
		return io.ErrUnexpectedEOF
	}
	return nil
}

// findData returns the member that holds the files.
func findData(r io.Reader) (*io.LimitedReader, error) {
	magic := make([]byte, len(Magic))
	if _, err := io.ReadFull(r, magic); err != nil || string(magic) != Magic {
		return nil, errors.New("not a Debian package")
	}
	for {
		var header memberHeader
		if _, err := io.ReadFull(r, header[:]); err != nil {
			return nil, err
		}
		size, err := header.size()
		if err != nil {
			return nil, err
		}
		switch name := header.name(); {
		case name == "data.tar", name == "data.tar.gz", name == "data.tar.xz", name == "data.tar.zst":
			return &io.LimitedReader{R: r, N: size}, nil
		case strings.HasPrefix(name, "data.tar"):
			return nil, fmt.Errorf("%q is compressed in a way that is not read; unpack the package with dpkg-deb --extract and give the directory", name)
		}
		// Members start at even offsets.
		if _, err := io.CopyN(io.Discard, r, size+size%2); err != nil {
			return nil, err
		}
	}
}
