package kmod

import (
	"debug/elf"
	"errors"
	"strings"
)

// Symbols maps the names of symbols to the checksums of their types. Zero means that the checksum is not known.
type Symbols map[string]uint32

// versionSize is the size of struct modversion_info in linux/module.h.
const versionSize = 64

// needs returns the symbols that a module uses. It is nil for a module built without CONFIG_MODVERSIONS.
func (o *object) needs() (Symbols, error) {
	crcs, err := o.named("__version_ext_crcs") // From Linux 6.14, for names of any length.
	if err != nil {
		return nil, err
	}
	if crcs != nil {
		names, err := o.named("__version_ext_names")
		needs := Symbols{}
		for name := range strings.SplitSeq(string(names), "\x00") {
			if len(crcs) < 4 {
				break
			}
			needs[name], crcs = le.Uint32(crcs), crcs[4:]
		}
		return needs, err
	}
	table, err := o.named("__versions")
	if len(table) == 0 || err != nil {
		return nil, err
	}
	return parseVersions(table)
}

func parseVersions(table []byte) (Symbols, error) {
	// A record is an unsigned long and a name. Some distributions' kernels instead have
	// records of varying length, which start with that length and a 32-bit checksum.
	varying := len(table) >= 8 && le.Uint32(table[4:]) != 0 && le.Uint32(table) <= maxNameSize
	text := string(table)
	needs := make(Symbols, len(table)/versionSize)
	for at := 0; at+8 <= len(table); {
		size, crc := versionSize, le.Uint32(table[at:])
		if varying {
			if size, crc = int(crc), le.Uint32(table[at+4:]); size == 0 {
				break
			}
		}
		if size <= 8 || size > len(table)-at {
			return nil, errors.New("bad table of symbol versions")
		}
		needs[stringAt(text[at:at+size], 8)] = crc
		at += size
	}
	return needs, nil
}

// definitions returns the symbols that a module exports and the names of its parameters.
func (o *object) definitions() (exports Symbols, parameters []string, err error) {
	table, names, err := o.symbolTable()
	if err != nil {
		return nil, nil, err
	}
	exports = Symbols{}
	for ; len(table) >= elfSymbolSize; table = table[elfSymbolSize:] {
		at := le.Uint32(table)
		if uint64(at) >= uint64(len(names)) || !strings.HasPrefix(names[at:], "__") {
			continue
		}
		name, index, value := stringAt(names, at), le.Uint16(table[6:]), le.Uint64(table[8:])
		if symbol, ok := strings.CutPrefix(name, "__crc_"); ok && index != uint16(elf.SHN_UNDEF) {
			exports[strings.Clone(symbol)] = o.checksum(index, value)
		} else if symbol, ok := strings.CutPrefix(name, "__ksymtab_"); ok {
			if _, known := exports[symbol]; !known {
				exports[strings.Clone(symbol)] = 0
			}
		} else if parameter, ok := strings.CutPrefix(name, "__param_"); ok && int(index) < len(o.sections) && o.sections[index].name == "__param" {
			parameters = append(parameters, strings.Clone(parameter))
		}
	}
	if len(exports) > 0 {
		return exports, parameters, nil
	}
	// A module stripped of local symbols still has the names.
	bare, err := o.named("__ksymtab_strings")
	for name := range strings.SplitSeq(string(bare), "\x00") {
		if name != "" {
			exports[name] = 0
		}
	}
	return exports, parameters, err
}

func (o *object) symbolTable() (table []byte, names string, err error) {
	for _, s := range o.sections {
		if s.kind != elf.SHT_SYMTAB {
			continue
		}
		if s.link == 0 || uint64(s.link) >= uint64(len(o.sections)) {
			return nil, "", errors.New("bad symbol table")
		}
		raw, err := o.read(o.sections[s.link])
		if err != nil {
			return nil, "", err
		}
		table, err = o.read(s)
		return table, string(raw), err
	}
	return nil, "", errors.New("no symbol table: it was stripped with more than --strip-debug")
}

// checksum is the value of a __crc_ symbol before Linux 5.19, and what the symbol points to since.
func (o *object) checksum(index uint16, value uint64) uint32 {
	if index == uint16(elf.SHN_ABS) {
		return uint32(value)
	}
	if int(index) >= len(o.sections) {
		return 0
	}
	s := &o.sections[index]
	if s.content == nil && (strings.HasPrefix(s.name, "__kcrctab") || s.name == ".rodata") && o.cached+s.size <= maxTableSize {
		s.content, _ = o.read(*s) // Unreadable checksums count as unknown.
		o.cached += s.size
	}
	if size := uint64(len(s.content)); size < 4 || value > size-4 {
		return 0
	}
	return le.Uint32(s.content[value:])
}
