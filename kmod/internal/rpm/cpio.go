package rpm

import (
	"errors"
	"io"
	"strconv"
	"strings"
)

// The "new ASCII" format: a magic number, thirteen fields of eight hexadecimal digits, the name, the content.
const (
	cpioHeaderSize = 110
	fieldMode      = 1
	fieldLinks     = 4
	fieldFileSize  = 6
	fieldNameSize  = 11
	maxNameSize    = 4096
	typeMask       = 0o170000
	typeRegular    = 0o100000
)

var errBadArchive = errors.New("the package is damaged: bad cpio archive")

func walkCPIO(r io.Reader, visit func(string, int64, io.Reader) error) error {
	for {
		var raw [cpioHeaderSize]byte
		if _, err := io.ReadFull(r, raw[:6]); err != nil {
			return err
		}
		if magic := string(raw[:6]); magic == "07070X" {
			return errors.New("its payload is in the format of RPM 6; unpack it with rpm2archive and give the directory")
		} else if magic != "070701" && magic != "070702" {
			return errBadArchive
		}
		if _, err := io.ReadFull(r, raw[6:]); err != nil {
			return err
		}
		var fields [13]int64
		for i := range fields {
			value, err := strconv.ParseUint(string(raw[6+8*i:][:8]), 16, 32)
			if err != nil {
				return errBadArchive
			}
			fields[i] = int64(value)
		}
		size, nameSize := fields[fieldFileSize], fields[fieldNameSize]
		if nameSize > maxNameSize {
			return errBadArchive
		}
		padded := make([]byte, nameSize+(-(cpioHeaderSize+nameSize)&3))
		if _, err := io.ReadFull(r, padded); err != nil {
			return err
		}
		name, _, _ := strings.Cut(string(padded), "\x00")
		if name == "TRAILER!!!" {
			return nil
		}
		content := &io.LimitedReader{R: r, N: size}
		// Of several names for one file, only the last has the content.
		if fields[fieldMode]&typeMask == typeRegular && (size > 0 || fields[fieldLinks] < 2) {
			if err := visit(name, size, content); err != nil {
				return err
			}
		}
		if _, err := io.CopyN(io.Discard, r, content.N+(-size&3)); err != nil {
			return err
		}
	}
}
