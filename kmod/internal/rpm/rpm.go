// Package rpm reads the files in a binary RPM package, in bounded memory. It does not check who signed the package.
package rpm

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"

	"github.com/lustre-agent/lustre-agent/kmod/internal/decompress"
)

// Magic starts every RPM file.
const Magic = "\xed\xab\xee\xdb"

const (
	leadSize      = 96
	maxHeaderSize = 32 << 20
	maxPayload    = 4 << 30
)

// Tags of the main header.
const (
	tagSourceRPM         = 1044
	tagPayloadCompressor = 1125
	tagPayloadDigest     = 5092
)

var be = binary.BigEndian

// Walk calls visit for each regular file of a package, with its path as the package spells it.
// Damage may show only at the end, so keep nothing from a walk that returns an error.
func Walk(r io.Reader, visit func(path string, size int64, content io.Reader) error) error {
	err := walk(bufio.NewReader(r), visit)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the package is cut short")
	}
	return err
}

func walk(r *bufio.Reader, visit func(string, int64, io.Reader) error) error {
	if magic, _ := r.Peek(len(Magic)); string(magic) != Magic {
		return errors.New("not an RPM package")
	}
	if _, err := r.Discard(leadSize); err != nil {
		return err
	}
	signature, err := readHeader(r)
	if err != nil {
		return err
	}
	if _, err := r.Discard(-len(signature.store) & 7); err != nil { // Padding to eight bytes.
		return err
	}
	main, err := readHeader(r)
	if err != nil {
		return err
	}
	if main.text(tagSourceRPM) == "" {
		return errors.New("a source package holds no modules; rebuild it first, as the recipes in images/ do")
	}
	switch compressor := main.text(tagPayloadCompressor); compressor {
	case "", "gzip", "xz", "zstd":
	default:
		return fmt.Errorf("its payload is compressed with %.20q; unpack it with rpm2cpio and give the directory", compressor)
	}

	digest := sha256.New()
	stored := io.TeeReader(r, digest)
	payload, err := decompress.NewReader(stored, maxPayload)
	if err != nil {
		return err
	}
	defer payload.Close()
	if err := walkCPIO(payload, visit); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, payload); err != nil {
		return err
	}
	if want := main.text(tagPayloadDigest); len(want) == 2*sha256.Size && want != hex.EncodeToString(digest.Sum(nil)) {
		return errors.New("the package is damaged: its payload does not have the digest in its header")
	}
	return nil
}

// header is an index of 16-byte entries (tag, type, offset, count) into a store.
type header struct{ index, store []byte }

func readHeader(r io.Reader) (header, error) {
	var intro [16]byte
	if _, err := io.ReadFull(r, intro[:]); err != nil {
		return header{}, err
	}
	if string(intro[:3]) != "\x8e\xad\xe8" {
		return header{}, errors.New("the package is damaged: a header is missing")
	}
	indexSize, storeSize := 16*int64(be.Uint32(intro[8:])), int64(be.Uint32(intro[12:]))
	if indexSize+storeSize > maxHeaderSize {
		return header{}, fmt.Errorf("its header is larger than the limit of %d MiB", maxHeaderSize>>20)
	}
	var data bytes.Buffer // It grows with what is really there, not with what is claimed.
	if _, err := io.CopyN(&data, r, indexSize+storeSize); err != nil {
		return header{}, err
	}
	return header{data.Bytes()[:indexSize], data.Bytes()[indexSize:]}, nil
}

// text returns the first string of a tag, or "".
func (h header) text(tag uint32) string {
	for entry := h.index; len(entry) > 0; entry = entry[16:] {
		if offset := be.Uint32(entry[8:]); be.Uint32(entry) == tag && uint64(offset) < uint64(len(h.store)) {
			text, _, _ := bytes.Cut(h.store[offset:], []byte{0})
			return string(text)
		}
	}
	return ""
}
