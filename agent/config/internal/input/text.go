package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const (
	// MaxFileSize is the contract's limit on one file.
	MaxFileSize = 1 << 20
	// MaxDumpSize is the limit on a file that is read one object at a time, by [Stream].
	MaxDumpSize = 64 << 20
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// ReadFile reads a file, or standard input, up to a limit in bytes. Its error does not repeat the path.
func ReadFile(path string, limit int64) ([]byte, error) {
	file := os.Stdin
	if path != Stdin {
		var err error
		if file, err = os.Open(path); err != nil {
			return nil, Explain(err)
		}
		defer func() { _ = file.Close() }()
	}
	tooLarge := fmt.Errorf("the file is larger than the limit of %d MiB; split it into several", limit>>20)
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > limit {
		return nil, tooLarge
	}
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err != nil {
		return nil, Explain(err)
	}
	if int64(len(data)) > limit {
		return nil, tooLarge
	}
	return data, nil
}

// Explain drops the path from a file system error, and adds the fix.
func Explain(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; make it readable by this user", err)
	}
	return fmt.Errorf("%w; check the path", err)
}

// Text decodes UTF-8, UTF-16 or UTF-32, and ends every line with "\n".
// A byte of any other encoding becomes U+FFFD: harmless in a comment, and refused elsewhere by [CheckWord].
func Text(data []byte) (string, error) {
	if wide := wideEncoding(data); wide != nil {
		var err error
		if data, err = wide.NewDecoder().Bytes(data); err != nil {
			return "", fmt.Errorf("the file is damaged (%w); save it again as UTF-8", err)
		}
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return "", errors.New("the file holds NUL bytes, so it is binary or was not written completely; save it again as UTF-8 text")
	}
	text := strings.ToValidUTF8(string(data), string(utf8.RuneError))
	// Each step copies the text only if it has something to replace, which matters for a large dump.
	for _, ending := range []string{"\r\r\n", "\r\n", "\r"} {
		text = strings.ReplaceAll(text, ending, "\n")
	}
	// Files that were joined have a byte order mark at the start of each, and DOS ends a file with Ctrl-Z.
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\n\ufeff", "\n")
	return strings.TrimSuffix(text, "\x1a"), nil
}

// wideEncoding goes by the byte order mark, or else by the zero bytes of the first character.
func wideEncoding(data []byte) encoding.Encoding {
	if len(data) < 4 {
		if string(data) == "\xff\xfe" {
			return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
		}
		return nil
	}
	switch a, b, c, d := data[0], data[1], data[2], data[3]; {
	case a != 0 && (b == 0 || a == 0xff && b == 0xfe) && c == 0 && d == 0:
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case a == 0 && b == 0 && d != 0:
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case a == 0xff && b == 0xfe, a != 0 && b == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case a == 0xfe && b == 0xff, a == 0 && b != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}

// CheckWord refuses a value that was spoilt by an encoding or a word processor.
func CheckWord(value string) error {
	first, _ := utf8.DecodeRuneInString(value)
	switch {
	case strings.ContainsRune(value, utf8.RuneError):
		return fmt.Errorf("%.100q has bytes that are not UTF-8; save the file as UTF-8", value)
	case strings.ContainsRune("“”‘’„", first):
		return fmt.Errorf(`%.100q has typographic quotes; use plain ones (")`, value)
	}
	return nil
}
