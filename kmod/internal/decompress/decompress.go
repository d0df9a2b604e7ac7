// Package decompress reads the compressed streams in which modules travel, in bounded memory.
package decompress

import (
	"bufio"
	"bytes"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
)

// maxWindow is twice what "xz -9" needs, and what "zstd --long" needs.
const maxWindow = 128 << 20

// MagicSize is how many bytes [Format] needs.
const MagicSize = 6

// Format returns "xz", "zstd" or "gzip" for a stream that starts with head, or "" for any other.
func Format(head []byte) string {
	switch {
	case bytes.HasPrefix(head, []byte("\xfd7zXZ\x00")):
		return "xz"
	case bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")):
		return "zstd"
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		return "gzip"
	}
	return ""
}

// NewReader decompresses r, or passes it through if it is not compressed.
// Reading more than limit bytes is an error. Closing it does not close r.
func NewReader(r io.Reader, limit int64) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(r, 32<<10)
	head, _ := buffered.Peek(MagicSize) // A read error comes again with the first Read.
	out := &reader{from: buffered, limit: limit}
	var err error
	switch Format(head) {
	case "xz":
		out.from, err = xz.NewReader(buffered, maxWindow)
	case "gzip":
		out.from, err = gzip.NewReader(buffered)
	case "zstd":
		var d *zstd.Decoder
		if d, err = zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow)); err == nil {
			out.from, out.release = d, d.Close
		}
	}
	if err != nil {
		return nil, err
	}
	return out, nil
}

type reader struct {
	from        io.Reader
	read, limit int64
	release     func()
}

func (r *reader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	if r.read += int64(n); r.read > r.limit {
		return 0, fmt.Errorf("unpacks to more than the limit of %d MiB", r.limit>>20)
	}
	return n, err
}

func (r *reader) Close() error {
	if r.release != nil {
		r.release()
	}
	return nil
}
