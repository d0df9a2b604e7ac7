package kmod

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/lustre-agent/lustre-agent/kmod/internal/decompress"
)

// MaxModuleSize is the most bytes that a module may have, once decompressed.
const MaxModuleSize = 256 << 20

var errTooLarge = fmt.Errorf("larger than the limit of %d MiB", MaxModuleSize>>20)

// image is the decompressed content of a module. A plain file is read in place, and only the parts that matter.
type image struct {
	io.ReaderAt
	size        int64
	compression string
}

func newImage(r io.ReaderAt, size int64) (image, error) {
	if size > MaxModuleSize {
		return image{}, errTooLarge
	}
	format := compressionOf(r)
	if format == "" {
		return image{ReaderAt: r, size: size}, nil
	}
	content, err := inflate(io.NewSectionReader(r, 0, size))
	if err != nil {
		return image{}, fmt.Errorf("bad %s data: %w", format, err)
	}
	return image{ReaderAt: content, size: content.size, compression: format}, nil
}

func compressionOf(r io.ReaderAt) string {
	var head [decompress.MagicSize]byte
	n, _ := r.ReadAt(head[:], 0) // A file too short for a magic number is not compressed.
	return decompress.Format(head[:n])
}

// bytes returns n bytes at offset, which may both come from a damaged file.
func (m image) bytes(offset, n uint64) ([]byte, error) {
	if size := uint64(m.size); offset > size || n > size-offset {
		return nil, m.cutShort()
	}
	data := make([]byte, n)
	if n == 0 {
		return data, nil
	}
	_, err := io.ReadFull(io.NewSectionReader(m, int64(offset), int64(n)), data)
	return data, err
}

func (m image) cutShort() error {
	return fmt.Errorf("cut short: it points past its end at byte %d", m.size)
}

const chunkSize = 128 << 10

// chunks holds decompressed content without the copies that one growing slice would leave behind.
type chunks struct {
	parts [][]byte
	size  int64
}

func inflate(compressed io.Reader) (*chunks, error) {
	r, err := decompress.NewReader(compressed, MaxModuleSize)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	c := &chunks{}
	for {
		if c.size >= int64(len(elf.ELFMAG)) && !bytes.HasPrefix(c.parts[0], []byte(elf.ELFMAG)) {
			return nil, errors.New("it holds no ELF header")
		}
		if c.size%chunkSize == 0 && int64(len(c.parts)) == c.size/chunkSize {
			c.parts = append(c.parts, make([]byte, chunkSize))
		}
		n, err := r.Read(c.parts[len(c.parts)-1][c.size%chunkSize:])
		c.size += int64(n)
		if err == io.EOF {
			return c, nil
		} else if err != nil {
			return nil, err
		}
	}
}

func (c *chunks) ReadAt(p []byte, offset int64) (int, error) {
	done := 0
	for done < len(p) {
		if offset >= c.size {
			return done, io.EOF
		}
		part := c.parts[offset/chunkSize][offset%chunkSize:]
		n := copy(p[done:], part[:min(int64(len(part)), c.size-offset)])
		done += n
		offset += int64(n)
	}
	return done, nil
}

var errNotRegular = errors.New("not a regular file")

// openRegular refuses devices and pipes, which could block a reader for ever.
func openRegular(path string) (*os.File, int64, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = &os.PathError{Op: "open", Path: path, Err: errNotRegular}
	}
	if err != nil {
		f.Close()
		return nil, 0, err
	}
	return f, info.Size(), nil
}

// maxTextSize bounds lists such as modules.dep and Module.symvers, which reach a few MiB.
const maxTextSize = 32 << 20

// readText reads a list or a configuration file, which may be compressed.
func readText(path string) (string, error) {
	f, _, err := openRegular(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	r, err := decompress.NewReader(f, maxTextSize)
	if err != nil {
		return "", fmt.Errorf("read %s: %w", path, err)
	}
	defer r.Close()
	data, err := io.ReadAll(r)
	if err != nil {
		return "", fmt.Errorf("read %s: %w", path, err)
	}
	return string(data), nil
}
